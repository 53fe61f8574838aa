// Command image builds Gale's container image with no container engine and no base image. make image runs it.
// It is a module of its own, so that programs that import Gale do not depend on its libraries.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type options struct {
	architectures, gale, app, certificates string
	version, out, push                     string
}

func main() {
	var o options
	flag.StringVar(&o.architectures, "arch", "amd64 arm64", "the architectures, separated by spaces")
	flag.StringVar(&o.gale, "gale", "", "the gale binary; {arch} in its path stands for the architecture")
	flag.StringVar(&o.app, "app", "", "a folder to copy to /app; {arch} in its path stands for the architecture")
	flag.StringVar(&o.certificates, "certificates", "", "the PEM file of the CAs that the image trusts")
	flag.StringVar(&o.version, "version", "devel", "the version, which is also the tag in the layout")
	flag.StringVar(&o.out, "out", "", "the folder for the OCI layout")
	flag.StringVar(&o.push, "push", "", "a reference to push the image to, with the credentials of docker login")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.gale == "" || o.certificates == "" || o.out == "" || strings.TrimSpace(o.architectures) == "" {
		return errors.New("-arch, -gale, -certificates and -out are required")
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for arch := range strings.FieldsSeq(o.architectures) {
		image, err := build(o, arch)
		if err != nil {
			return fmt.Errorf("linux/%s: %w", arch, err)
		}
		platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: platform})
	}
	folder, err := layout.Write(o.out, empty.Index)
	if err != nil {
		return err
	}
	tag := layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": o.version})
	if err := folder.AppendIndex(index, tag); err != nil {
		return err
	}
	if o.push == "" {
		return nil
	}
	reference, err := name.ParseReference(o.push, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("push to REGISTRY/NAME:TAG: %w", err)
	}
	return remote.WriteIndex(reference, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
