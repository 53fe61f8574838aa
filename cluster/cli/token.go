package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/security"
)

func tokenCommand() *cobra.Command {
	var token api.Token
	create := clientCommand(&cobra.Command{Use: "create NAME", Short: "Create a token and print it, once", Args: cobra.ExactArgs(1)}, func(s *session, args []string) error {
		if token.Pools != nil && len(token.Pools) == 0 { // an unset shell variable must not widen a token
			return marked{errors.New("--pool needs a name"), errUsage}
		}
		if token.Pools == nil && token.Role == string(security.Join) {
			token.Pools = []string{"default"}
		}
		secret := security.NewToken()
		token.SHA256 = security.Digest(secret)
		if err := s.call(http.MethodPut, "/tokens/"+url.PathEscape(args[0]), token, nil); err != nil {
			return err
		}
		_, err := fmt.Fprintln(s.out, secret)
		return err
	})
	create.Flags().StringVar(&token.Role, "role", "viewer", "viewer, operator or admin; or join, by which nodes enrol in a pool")
	create.Flags().StringSliceVar(&token.Pools, "pool", nil, "limit the token to this `POOL`; may be repeated")
	_ = create.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"viewer", "operator", "admin", "join"}, cobra.ShellCompDirectiveNoFileComp))

	revoke := &cobra.Command{Use: "revoke NAME", Short: "Revoke a token", Args: cobra.ExactArgs(1), ValidArgsFunction: namesAt("/tokens")}
	var keepJoinToken bool
	clientCommand(revoke, func(s *session, args []string) error {
		var revoked *api.Revocation
		path := "/tokens/" + url.PathEscape(args[0]) + "?keep_join_token=" + strconv.FormatBool(keepJoinToken)
		err := s.call(http.MethodDelete, path, nil, &revoked)
		if revoked != nil && revoked.JoinToken {
			fmt.Fprintln(s.out, "the join token that this node enrolled with is revoked too, so new nodes need another")
		}
		return err
	})
	revoke.Flags().BoolVar(&keepJoinToken, "keep-join-token", false, "for node:NAME, keep the join token that the node enrolled with")
	listTokens := func(s *session, _ []string) error {
		var tokens []api.Token
		if err := s.call(http.MethodGet, "/tokens", nil, &tokens); err != nil {
			return err
		}
		return list(s, tokens, "NAME ROLE POOLS CREATED", func(t api.Token) []any {
			when := t.Created.Format(time.RFC3339)
			if !t.Expires.IsZero() {
				when = "expires " + t.Expires.Format(time.RFC3339)
			}
			return []any{t.Name, t.Role, strings.Join(t.Pools, ","), when}
		})
	}
	cmd := &cobra.Command{
		Use: "token", Short: "List, create and revoke tokens, and rotate the admin token", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(rotateAdminTokenCommand())
	cmd.AddCommand(create, revoke, withJSON(clientCommand(&cobra.Command{Use: "list", Short: "List the tokens", Args: cobra.NoArgs}, listTokens)))
	return cmd
}
