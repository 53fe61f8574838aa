openapi: 3.0.3
info:
  title: Gale
  version: "1"
  description: |
    The API of a nimbus, and of a local run with `--ui`. Later releases may add fields to any object.

    - `x-role` is the lowest role that an operation needs: `none`, `viewer`, `operator`, `admin`, or for daemons `join`, `node`, `daemon` or `worker`.
    - `x-whole-cluster` refuses a token that is limited to pools. Elsewhere such a token sees only its own pools.
    - The operations tagged `cluster` or `internal` are not served by a local run.
servers: [{url: /}]
security: [{token: []}]
tags:
  - {name: storm, description: "The routes of Storm's UI. A topology's id is its name."}
  - {name: gale, description: "Gale's own routes."}
  - {name: process, description: "Answered by the process itself. A standby nimbus forwards all other routes to the leader, except /replica."}
  - {name: cluster, description: "Only on a cluster."}
  - {name: internal, description: "Between the daemons. These may change in any release."}

paths:
  /api/v1/cluster/summary:
    get:
      operationId: clusterSummary
      summary: Count the supervisors, slots, topologies and tasks
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormCluster"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/cluster/configuration:
    get:
      operationId: clusterConfiguration
      summary: Get the server's settings, without security.* and otel.exporter.*
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormSettings"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/nimbus/summary:
    get:
      operationId: nimbusSummary
      summary: List the nimbuses
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormNimbuses"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/supervisor/summary:
    get:
      operationId: supervisorSummary
      summary: List the supervisors that respond
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormSupervisors"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/summary:
    get:
      operationId: topologySummary
      summary: List the topologies
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormTopologies"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: topologyPage
      summary: Get a topology's counts, components and workers
      tags: [storm]
      x-role: viewer
      parameters: [{$ref: "#/components/parameters/window"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormTopologyPage"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}/component/{component}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/component"}]
    get:
      operationId: componentPage
      summary: Get a component's counts, streams, tasks and errors
      tags: [storm]
      x-role: viewer
      parameters: [{$ref: "#/components/parameters/window"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormComponent"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology-workers/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: topologyWorkers
      summary: List the workers' addresses
      tags: [storm]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StormHostPorts"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}/activate:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: activate
      summary: Resume the spouts
      tags: [storm]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/StormDone"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}/deactivate:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: deactivate
      summary: Pause the spouts
      tags: [storm]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/StormDone"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}/rebalance/{wait}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/wait"}]
    post:
      operationId: rebalance
      summary: Change the workers or executors. The wait has no effect, and a local run refuses
      tags: [storm]
      x-role: operator
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/StormRebalance"}}}}
      responses: {"200": {$ref: "#/components/responses/StormDone"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topology/{name}/kill/{wait}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/wait"}]
    post:
      operationId: kill
      summary: Drain for at most the wait, and remove the topology
      tags: [storm]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/StormDone"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/cluster:
    get:
      operationId: getCluster
      summary: List the daemons and the pools
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies:
    get:
      operationId: listTopologies
      summary: List the topologies
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: metrics, in: query, schema: {type: boolean}, description: "Include each topology's spouts and bottleneck fields"}
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Topology"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getTopology
      summary: Get a topology's status
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Topology"}}}}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: submit
      summary: Submit or replace a topology whose code has been uploaded
      tags: [cluster]
      x-role: operator
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Submit"}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/{command}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/command"}]
    post:
      operationId: command
      summary: Change a topology. A local run refuses rebalance, rollback and reopen
      tags: [gale]
      x-role: operator
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/logs:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getLogs
      summary: Read the workers' logs
      tags: [gale]
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/cursor"}
        - {name: lines, in: query, schema: {type: integer, minimum: 0, default: 200}, description: "How many of the last lines to return if no cursor is given"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Logs"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/metrics:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getMetrics
      summary: Get the totals, the rates and the bottleneck
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Metrics"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/history:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getHistory
      summary: Get the history of the counts and latencies, oldest point first
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 86400, default: 300}, description: "How far back to go. Up to 300, a point covers about a second, and beyond that a minute"}
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Point"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/errors:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getErrors
      summary: List the recent kinds of failure, latest first
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Failure"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/config:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getConfig
      summary: List the settings with their origins
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/traces:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: listTraces
      summary: List the root spans of recent sampled trees
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}, description: "The maximum number of trees"}
        - {$ref: "#/components/parameters/spout"}
        - {name: failed, in: query, schema: {type: boolean}, description: "List only the trees that failed"}
        - {name: slowest, in: query, schema: {type: boolean}, description: "List the slowest trees first"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Spans"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/traces/{trace}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/trace"}]
    get:
      operationId: getTrace
      summary: Get the spans of one tree
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Spans"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/components/{component}/tap:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/component"}]
    get:
      operationId: tap
      summary: Get a sample of the live tuples since the session's last call
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: session, in: query, required: true, schema: {type: string, maxLength: 64}, description: "A name of your own for the tap"}
        - {name: rate, in: query, schema: {type: integer, minimum: 1, maximum: 2000, default: 20}, description: "The maximum number of tuples a second from each worker"}
        - {name: input, in: query, schema: {type: boolean}, description: "Sample the tuples that the component receives instead of those that it emits"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Tapped"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/components/{component}/state:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/component"}]
    get:
      operationId: query
      summary: Get one key of a bolt's live state, from the task that owns it
      description: "An absent key has the status 200. The status is 409 if the task cannot answer now, 422 if its answer is too large or not JSON, and 403 for a viewer if topology.show.tuples is off."
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: key, in: query, required: true, schema: {type: string, maxLength: 4096}, description: "The key as JSON, or as text without quotes. Several fields are a JSON list or object"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/QueryAnswer"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/workers/{worker}/pprof/{profile}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/worker"}, {$ref: "#/components/parameters/profile"}]
    get:
      operationId: profileWorker
      summary: Profile a worker
      tags: [gale]
      x-role: operator
      parameters:
        - {$ref: "#/components/parameters/debug"}
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 15, default: 10}, description: "The length of a CPU profile or an execution trace"}
      responses: {"200": {$ref: "#/components/responses/Profile"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/cdc:
    get:
      operationId: getProgress
      summary: Get the freshness, backlog and errors of the running pipelines, by pool, source and table
      tags: [gale]
      x-role: viewer
      parameters:
        - {name: filter, in: query, schema: {type: string, maxLength: 200}, description: "Words that must each occur in SOURCE.TABLE, the pool, the pipeline, a warehouse or a state, ignoring case. The word quarantined matches every table with events in the quarantine"}
        - {name: pipeline, in: query, schema: {type: string}, description: "List only this pipeline's sources and tables"}
        - {name: pool, in: query, schema: {type: string}, description: "List only this pool's sources and tables"}
        - {name: sort, in: query, schema: {type: string, enum: [worst, name, freshness, backlog, errors], default: worst}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 100000, default: 100}, description: "The maximum number of sources, and of tables"}
        - {name: cached, in: query, schema: {type: boolean}, description: "Return the workers' last reports instead of asking them"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}}, default: {$ref: "#/components/responses/Error"}}
  /metrics:
    get:
      operationId: prometheus
      summary: Get the metrics in Prometheus's format
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {text/plain: {schema: {type: string}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/session:
    get:
      operationId: getSession
      summary: Get the name, role and pools of the caller's token
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/session/code:
    post:
      operationId: newSignIn
      summary: Create a code that signs a browser in once, within ten minutes. A browser's token gets 403
      tags: [gale]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SignIn"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/session/token:
    post:
      operationId: redeemSignIn
      summary: Exchange a code for a browser's token, whose role is at most operator
      tags: [gale]
      x-role: none
      security: []
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SignIn"}}}}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SignIn"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/session/sign-out:
    post:
      operationId: signOut
      summary: Revoke the browser token that the request comes with. Any other token gets 409
      tags: [gale]
      x-role: viewer
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/openapi.yaml:
    get:
      operationId: openAPI
      summary: Get this file
      tags: [process]
      x-role: none
      security: []
      responses: {"200": {description: OK, content: {application/yaml: {}}}, default: {$ref: "#/components/responses/Error"}}
  /healthz:
    get:
      operationId: healthz
      summary: Check that the process is alive. A supervisor serves this if it is started with --health
      tags: [process]
      x-role: none
      security: []
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}, default: {$ref: "#/components/responses/Error"}}
  /readyz:
    get:
      operationId: readyz
      summary: Check that the process can do its work, and get 503 if not. A supervisor serves this if it is started with --health
      tags: [process]
      x-role: none
      security: []
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}, default: {$ref: "#/components/responses/Error"}}
  /debug/pprof/{profile}:
    parameters: [{$ref: "#/components/parameters/profile"}]
    get:
      operationId: profileServer
      summary: Profile the server. A standby accepts only the admin token
      tags: [process]
      x-role: admin
      x-whole-cluster: true
      parameters:
        - {$ref: "#/components/parameters/debug"}
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 300, default: 30}, description: "The length of a CPU profile or an execution trace"}
      responses: {"200": {$ref: "#/components/responses/Profile"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/dead-letters:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: listLetters
      summary: List dead letters, also those of a topology that was killed
      tags: [gale]
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/spout"}
        - {$ref: "#/components/parameters/letter"}
        - {$ref: "#/components/parameters/cursor"}
        - {name: limit, in: query, schema: {type: integer, maximum: 10000, default: 10000}, description: "The maximum number of dead letters from each place where they are stored. In a local run, from all places together"}
        - {name: quick, in: query, schema: {type: boolean}, description: "On a cluster, wait only two seconds for each place"}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Letters"}}}}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: discardLetters
      summary: Discard dead letters
      tags: [gale]
      x-role: operator
      parameters: [{$ref: "#/components/parameters/spout"}, {$ref: "#/components/parameters/letter"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Letters"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/topologies/{name}/dead-letters/replay:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: replayLetters
      summary: Queue dead letters for their spouts to emit again
      tags: [gale]
      x-role: operator
      parameters: [{$ref: "#/components/parameters/spout"}, {$ref: "#/components/parameters/letter"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Letters"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/nodes/{name}/drain:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: drain
      summary: Move a node's workers away
      tags: [cluster]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: undrain
      summary: Let a node take workers again
      tags: [cluster]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pools/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: setQuota
      summary: Set a pool's quota of workers. A quota of 0 removes it
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      requestBody: {content: {application/json: {schema: {type: object, properties: {quota: {type: integer, minimum: 0}}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/code/{digest}:
    parameters: [{$ref: "#/components/parameters/digest"}]
    head:
      operationId: hasCode
      summary: Check whether code has been uploaded, and get 404 if not
      tags: [cluster]
      x-role: operator
      responses: {"200": {description: OK}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: uploadCode
      summary: Upload a binary or a bundle
      tags: [cluster]
      x-role: operator
      requestBody: {$ref: "#/components/requestBodies/Code"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
    get:
      operationId: downloadCode
      summary: Download code
      tags: [internal]
      x-role: node
      responses: {"200": {$ref: "#/components/responses/Code"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/log-level:
    put:
      operationId: setLogLevel
      summary: Set the leader's and the supervisors' log_level until they restart
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pipelines:
    get:
      operationId: listPipelines
      summary: List the pipelines of change data capture, without their documents
      tags: [cluster]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Pipeline"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pipelines/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getPipeline
      summary: Get a pipeline's status and its latest document
      tags: [cluster]
      x-role: viewer
      parameters: [{name: brief, in: query, schema: {type: boolean}, description: Leave out the document}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pipeline"}}}}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: applyPipeline
      summary: Create or change a pipeline. The response comes once it is stored, and its pools are updated afterwards
      tags: [cluster]
      x-role: operator
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean}, description: "Answer with the differences and hazards, and change nothing"}
        - {name: force, in: query, schema: {type: boolean}, description: "Accept hazards, which otherwise give 409"}
        - {$ref: "#/components/parameters/expect"}
        - {name: code, in: query, schema: {type: string}, description: "The SHA-256 of an uploaded gale binary that runs the pipeline from now on, or the word none for each node's own binary"}
      requestBody:
        description: A file with a cdc section, of up to 8 MiB, with absolute paths, no includes, and no variables other than secrets
        content: {application/yaml: {}, application/json: {}}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Applied"}}}}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: deletePipeline
      summary: Stop a pipeline. It is listed as deleting until its slots are dropped and its topologies are gone
      tags: [cluster]
      x-role: operator
      parameters: [{$ref: "#/components/parameters/expect"}]
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pipelines/{name}/versions:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: listPipelineVersions
      summary: List the versions that are kept, the oldest first
      tags: [cluster]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/PipelineVersion"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pipelines/{name}/versions/{version}:
    parameters: [{$ref: "#/components/parameters/name"}, {name: version, in: path, required: true, schema: {type: integer, minimum: 1}}]
    get:
      operationId: getPipelineVersion
      summary: Get a version's document, and its differences from the one before
      tags: [cluster]
      x-role: viewer
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/PipelineVersion"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/pipelines/{name}/removed/{source}:
    parameters: [{$ref: "#/components/parameters/name"}, {name: source, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: forgetSource
      summary: Stop trying to drop the slot of a removed source
      tags: [cluster]
      x-role: operator
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/tokens:
    get:
      operationId: listTokens
      summary: List the named tokens
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Token"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/tokens/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: createToken
      summary: Create a token from its role, pools and sha256
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: revokeToken
      summary: Revoke a token, and the browsers' tokens made from it
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      parameters: [{name: keep_join_token, in: query, schema: {type: boolean}, description: "For node:NAME, keep the join token that the node enrolled with"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/admin-token:
    put:
      operationId: rotateAdminToken
      summary: Replace the admin token
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/AdminRotation"}}}}
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/AdminToken"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/key:
    get:
      operationId: getKey
      summary: Say which of the cluster's keys are in use
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/KeyStatus"}}}}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: rotateKey
      summary: Switch to the last key in the nimbuses' key file. The response lists the topologies that still have to be rebalanced
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/KeyStatus"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/key/previous:
    delete:
      operationId: retireKey
      summary: Retire the previous key, which invalidates everything derived from it
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      parameters: [{name: force, in: query, schema: {type: boolean}, description: "Kill and restart the workers that still use it"}]
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/KeyStatus"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/metadata/log:
    get:
      operationId: getRecords
      summary: List the recent changes to the metadata
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Record"}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/metadata/snapshot:
    get:
      operationId: backUp
      summary: Get a backup
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: restore
      summary: Restore from a backup whatever the cluster does not have
      tags: [cluster]
      x-role: admin
      x-whole-cluster: true
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {description: What was added, content: {application/json: {schema: {$ref: "#/components/schemas/Texts"}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/proof:
    get:
      operationId: prove
      summary: Prove that this nimbus knows a daemon's token, before the daemon sends the token
      tags: [internal]
      x-role: none
      security: []
      parameters: [{name: hint, in: query, schema: {type: string}}, {name: nonce, in: query, schema: {type: string}}]
      responses: {"200": {description: OK, content: {application/json: {schema: {type: object}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/nodes/{name}/credential:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: enrol
      summary: Store the digest of a node's credential
      tags: [internal]
      x-role: join
      requestBody: {content: {application/json: {schema: {type: object}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/poll:
    post:
      operationId: poll
      summary: Report a supervisor's status, and wait for changed assignments and for questions
      tags: [internal]
      x-role: node
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/poll/queries:
    post:
      operationId: pollQueries
      summary: Wait for queries on the state of the calling node's workers
      tags: [internal]
      x-role: node
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/poll/answer:
    post:
      operationId: answerQuery
      summary: Deliver a worker's answer to a query
      tags: [internal]
      x-role: node
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/heartbeat:
    post:
      operationId: heartbeat
      summary: Report the status of a worker that has lost its supervisor, and get its instructions
      tags: [internal]
      x-role: worker
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/positions:
    post:
      operationId: updatePositions
      summary: Save the positions of a worker's spouts
      tags: [internal]
      x-role: worker
      parameters: [{name: all, in: query, schema: {type: boolean}, description: Return the positions of all the topology's spouts}]
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/positions/{name}/{submitted}:
    parameters: [{$ref: "#/components/parameters/name"}, {name: submitted, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getPositionsReplica
      summary: Read this nimbus's own copy of the positions of a topology's spouts
      tags: [internal]
      x-role: daemon
      responses: {"200": {$ref: "#/components/responses/Protobuf"}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: putPositionsReplica
      summary: Give this nimbus a copy of the positions of a topology's spouts
      tags: [internal]
      x-role: daemon
      requestBody: {$ref: "#/components/requestBodies/Protobuf"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/history/{name}/{submitted}:
    parameters: [{$ref: "#/components/parameters/name"}, {name: submitted, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getHistoryReplica
      summary: Read the leader's errors and history of a topology, which standbys copy
      tags: [internal]
      x-role: daemon
      parameters:
        - {name: after, in: query, schema: {type: string, format: date-time}}
        - {name: copy, in: query, description: Ask a standby for its own copy, schema: {type: boolean}}
      responses: {"200": {description: OK, content: {application/json: {schema: {type: object}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/letter-store/objects:
    parameters: [{$ref: "#/components/parameters/topology"}, {$ref: "#/components/parameters/pool"}, {$ref: "#/components/parameters/key"}]
    get:
      operationId: listLetterObjects
      summary: List the objects of the dead letters that the nimbuses keep
      tags: [internal]
      x-role: worker
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {type: object}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/letter-store/object:
    parameters: [{$ref: "#/components/parameters/topology"}, {$ref: "#/components/parameters/pool"}, {$ref: "#/components/parameters/key"}]
    get:
      operationId: getLetterObject
      summary: Read an object of the dead letters that the nimbuses keep
      tags: [internal]
      x-role: worker
      responses: {"200": {description: OK, content: {application/octet-stream: {schema: {type: string, format: binary}}}}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: putLetterObject
      summary: Write an object of the dead letters that the nimbuses keep
      tags: [internal]
      x-role: worker
      requestBody: {content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: deleteLetterObject
      summary: Delete an object of the dead letters that the nimbuses keep
      tags: [internal]
      x-role: worker
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/letters/objects:
    parameters: [{$ref: "#/components/parameters/topology"}, {$ref: "#/components/parameters/pool"}, {$ref: "#/components/parameters/key"}]
    get:
      operationId: listLetterReplicas
      summary: List the objects of this nimbus's own copy of dead letters
      tags: [internal]
      x-role: daemon
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {type: object}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/letters/object:
    parameters: [{$ref: "#/components/parameters/topology"}, {$ref: "#/components/parameters/pool"}, {$ref: "#/components/parameters/key"}]
    get:
      operationId: getLetterReplica
      summary: Read an object of this nimbus's own copy of dead letters
      tags: [internal]
      x-role: daemon
      responses: {"200": {description: OK, content: {application/octet-stream: {schema: {type: string, format: binary}}}}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: putLetterReplica
      summary: Write an object of this nimbus's own copy of dead letters
      tags: [internal]
      x-role: daemon
      requestBody: {content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      operationId: deleteLetterReplica
      summary: Delete an object of this nimbus's own copy of dead letters
      tags: [internal]
      x-role: daemon
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/letters/archives:
    parameters: [{$ref: "#/components/parameters/topology"}]
    get:
      operationId: listLetterArchives
      summary: List the topologies and pools whose dead letters this nimbus has
      tags: [internal]
      x-role: daemon
      responses: {"200": {description: OK, content: {application/json: {schema: {type: array, items: {type: object}}}}}, default: {$ref: "#/components/responses/Error"}}
  /api/v1/replica/{digest}:
    parameters: [{$ref: "#/components/parameters/digest"}]
    get:
      operationId: getReplica
      summary: Download this nimbus's own copy of code
      tags: [internal]
      x-role: daemon
      responses: {"200": {$ref: "#/components/responses/Code"}, default: {$ref: "#/components/responses/Error"}}
    put:
      operationId: putReplica
      summary: Give this nimbus a copy of code
      tags: [internal]
      x-role: daemon
      requestBody: {$ref: "#/components/requestBodies/Code"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    component: {name: component, in: path, required: true, schema: {type: string}}
    command: {name: command, in: path, required: true, schema: {type: string, enum: [activate, deactivate, kill, rebalance, rollback, reopen, log-level]}}
    wait: {name: wait, in: path, required: true, schema: {type: integer, minimum: 0, maximum: 31536000}, description: Seconds}
    trace: {name: trace, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{32}$"}}
    worker: {name: worker, in: path, required: true, schema: {type: integer, minimum: 0}}
    profile: {name: profile, in: path, required: true, schema: {type: string, enum: [profile, heap, allocs, goroutine, block, mutex, threadcreate, trace]}}
    digest: {name: digest, in: path, required: true, schema: {type: string}, description: The content's SHA-256 in hexadecimal}
    window: {name: window, in: query, schema: {type: string, default: ":all-time"}, description: "Seconds from 1 to 86400, or :all-time"}
    expect: {name: expect, in: query, schema: {type: integer, minimum: 0}, description: "Refuse the change with 409 unless the pipeline has this version. 0 means that it must not exist"}
    cursor: {name: cursor, in: query, schema: {type: string}, description: The cursor of the previous response}
    topology: {name: topology, in: query, schema: {type: string}}
    pool: {name: pool, in: query, schema: {type: string}}
    key: {name: key, in: query, schema: {type: string}, description: "An object's key, or in a listing a prefix of the keys"}
    spout: {name: spout, in: query, schema: {type: string}, description: Select only what comes from this spout}
    letter: {name: id, in: query, schema: {type: array, items: {type: string}}, description: Select only the dead letters with these ids}
    debug: {name: debug, in: query, schema: {type: integer, minimum: 0, maximum: 2}, description: 1 or 2 returns text instead of pprof's binary format}
  requestBodies:
    Code: {content: {application/octet-stream: {}}}
    Protobuf: {content: {application/protobuf: {}}}
  responses:
    Error:
      description: 401 for a missing or wrong token, 403 for too low a role, 503 while there is no leader, or another error
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    Done: {description: Accepted, content: {application/json: {schema: {type: object, nullable: true, enum: [null]}}}}
    StormDone: {description: Accepted, content: {application/json: {schema: {$ref: "#/components/schemas/StormOperation"}}}}
    Profile: {description: A profile for go tool pprof or go tool trace, content: {application/octet-stream: {}, text/plain: {}}}
    Code: {description: OK, content: {application/octet-stream: {}}}
    Protobuf: {description: OK, content: {application/protobuf: {}}}

  schemas:
    Texts: {type: array, items: {type: string}}
    TextMap: {type: object, additionalProperties: {type: string}}
    Decimal: {type: string, pattern: '^\d+\.\d{3}$', example: "0.123"}
    Duration: {type: string, pattern: '^(((\d+d )?\d+h )?\d+m )?\d+s$', example: 1h 2m 3s}
    Window: {type: string, pattern: '^(\d+|:all-time)$'}
    StormStatus: {type: string, enum: [ACTIVE, INACTIVE, REBALANCING, KILLED]}
    State: {type: string, enum: [waiting, starting, running, stalled, inactive, halted, degraded, updating, draining, unconfirmed, finished, failed]}
    Role: {type: string, enum: [viewer, operator, admin, join, node]}
    StormSettings: {type: object, additionalProperties: {nullable: true}, description: "Each key with a number, a boolean, a string or null"}
    StormCount: {oneOf: [{type: integer, minimum: 1}, {type: string, pattern: '^\d+$'}]}
    StormUptime:
      description: Absent if the start is not known.
      type: object
      properties:
        uptime: {$ref: "#/components/schemas/Duration"}
        uptimeSeconds: {type: integer}
    StormHostPort:
      type: object
      properties:
        host: {type: string}
        port: {type: integer}
    StormRoom:
      type: object
      required: [slotsTotal, slotsUsed, slotsFree]
      properties:
        slotsTotal: {type: integer}
        slotsUsed: {type: integer}
        slotsFree: {type: integer}
        totalMem: {type: number, description: "MB"}
        totalCpu: {type: number, description: "100 for each core"}
    StormCluster:
      type: object
      allOf: [{$ref: "#/components/schemas/StormRoom"}]
      required: [user, stormVersion, supervisors, topologies, executorsTotal, tasksTotal, schedulerDisplayResource]
      properties:
        user: {type: string}
        stormVersion: {type: string, description: "Gale's release"}
        supervisors: {type: integer}
        topologies: {type: integer}
        executorsTotal: {type: integer}
        tasksTotal: {type: integer}
        schedulerDisplayResource: {type: boolean}
    StormNimbuses:
      type: object
      required: [nimbuses]
      properties:
        nimbuses: {type: array, items: {$ref: "#/components/schemas/StormNimbus"}}
    StormNimbus:
      type: object
      required: [host, port, status, version]
      properties:
        host: {type: string}
        port: {type: integer}
        status: {type: string, enum: [Leader, Not a Leader]}
        version: {type: string}
        nimbusUpTime: {$ref: "#/components/schemas/Duration"}
        nimbusUpTimeSeconds: {type: integer}
    StormSupervisors:
      type: object
      required: [supervisors, schedulerDisplayResource]
      properties:
        supervisors: {type: array, items: {$ref: "#/components/schemas/StormSupervisor"}}
        schedulerDisplayResource: {type: boolean}
    StormSupervisor:
      type: object
      allOf: [{$ref: "#/components/schemas/StormUptime"}, {$ref: "#/components/schemas/StormRoom"}]
      required: [id, host, version, galeState]
      properties:
        id: {type: string}
        host: {type: string}
        version: {type: string}
        galeState: {type: string, enum: [up, draining, drained]}
    StormTopologies:
      type: object
      required: [topologies, schedulerDisplayResource]
      properties:
        topologies: {type: array, items: {$ref: "#/components/schemas/StormTopology"}}
        schedulerDisplayResource: {type: boolean}
    StormTopology:
      type: object
      allOf: [{$ref: "#/components/schemas/StormUptime"}]
      required: [id, encodedId, name, status, galeState, schedulerInfo, workersTotal, executorsTotal, tasksTotal]
      properties:
        id: {type: string}
        encodedId: {type: string}
        name: {type: string}
        status: {$ref: "#/components/schemas/StormStatus"}
        galeState: {$ref: "#/components/schemas/State"}
        schedulerInfo: {type: string, description: "What the topology waits for, or what is wrong with it"}
        workersTotal: {type: integer}
        executorsTotal: {type: integer}
        tasksTotal: {type: integer}
    StormAsked:
      type: object
      required: [user, window, windowHint, schedulerDisplayResource]
      properties:
        user: {type: string}
        window: {$ref: "#/components/schemas/Window"}
        windowHint: {type: string}
        schedulerDisplayResource: {type: boolean}
    StormStats:
      description: A spout has completeLatency, and a bolt has executed, executeLatency and capacity. Latencies are means in milliseconds.
      type: object
      required: [emitted, transferred, acked, failed]
      properties:
        emitted: {type: integer, format: int64}
        transferred: {type: integer, format: int64}
        acked: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        completeLatency: {$ref: "#/components/schemas/Decimal"}
        executed: {type: integer, format: int64}
        executeLatency: {$ref: "#/components/schemas/Decimal"}
        capacity: {$ref: "#/components/schemas/Decimal"}
    StormWindowStats:
      type: object
      allOf: [{$ref: "#/components/schemas/StormStats"}]
      required: [window, windowPretty]
      properties:
        window: {$ref: "#/components/schemas/Window"}
        windowPretty: {type: string}
    StormErrorPlace:
      type: object
      required: [errorHost, errorPort, errorTime, errorLapsedSecs]
      properties:
        errorHost: {type: string}
        errorPort: {type: integer, nullable: true}
        errorTime: {type: integer, nullable: true, description: "Unix time. It is in seconds under spouts and bolts, and in milliseconds under componentErrors"}
        errorLapsedSecs: {type: integer, nullable: true}
    StormTopologyPage:
      type: object
      allOf: [{$ref: "#/components/schemas/StormTopology"}, {$ref: "#/components/schemas/StormAsked"}]
      required: [topologyStats, workers, spouts, bolts, configuration]
      properties:
        msgTimeout: {type: number}
        topologyStats: {type: array, items: {$ref: "#/components/schemas/StormWindowStats"}}
        workers: {type: array, items: {$ref: "#/components/schemas/StormWorker"}}
        spouts: {type: array, items: {$ref: "#/components/schemas/StormSpout"}}
        bolts: {type: array, items: {$ref: "#/components/schemas/StormBolt"}}
        configuration: {$ref: "#/components/schemas/StormSettings"}
    StormWorker:
      type: object
      allOf: [{$ref: "#/components/schemas/StormHostPort"}, {$ref: "#/components/schemas/StormUptime"}]
      required: [supervisorId, topologyId, topologyName, executorsTotal, componentNumTasks]
      properties:
        supervisorId: {type: string}
        topologyId: {type: string}
        topologyName: {type: string}
        executorsTotal: {type: integer}
        componentNumTasks: {type: object, additionalProperties: {type: integer}}
    StormRow:
      type: object
      allOf: [{$ref: "#/components/schemas/StormStats"}, {$ref: "#/components/schemas/StormErrorPlace"}]
      required: [executors, tasks, lastError]
      properties:
        executors: {type: integer}
        tasks: {type: integer}
        lastError: {type: string}
    StormSpout:
      type: object
      allOf: [{$ref: "#/components/schemas/StormRow"}]
      required: [spoutId, encodedSpoutId]
      properties:
        spoutId: {type: string}
        encodedSpoutId: {type: string}
    StormBolt:
      type: object
      allOf: [{$ref: "#/components/schemas/StormRow"}]
      required: [boltId, encodedBoltId]
      properties:
        boltId: {type: string}
        encodedBoltId: {type: string}
    StormComponent:
      type: object
      allOf: [{$ref: "#/components/schemas/StormAsked"}]
      required: [id, encodedId, componentType, name, topologyId, encodedTopologyId, topologyStatus, executors, tasks, outputStats, executorStats, componentErrors]
      properties:
        id: {type: string}
        encodedId: {type: string}
        componentType: {type: string, enum: [spout, bolt]}
        name: {type: string, description: "The topology's name"}
        topologyId: {type: string}
        encodedTopologyId: {type: string}
        topologyStatus: {$ref: "#/components/schemas/StormStatus"}
        executors: {type: integer}
        tasks: {type: integer}
        spoutSummary: {type: array, items: {$ref: "#/components/schemas/StormWindowStats"}}
        boltStats: {type: array, items: {$ref: "#/components/schemas/StormWindowStats"}}
        inputStats: {type: array, items: {$ref: "#/components/schemas/StormInput"}}
        outputStats: {type: array, items: {$ref: "#/components/schemas/StormOutput"}}
        executorStats: {type: array, items: {$ref: "#/components/schemas/StormTask"}}
        componentErrors: {type: array, items: {$ref: "#/components/schemas/StormError"}}
    StormInput:
      type: object
      required: [component, encodedComponentId, stream, window, executed]
      properties:
        component: {type: string}
        encodedComponentId: {type: string}
        stream: {type: string}
        window: {$ref: "#/components/schemas/Window"}
        executed: {type: integer, format: int64, description: "If the bolt has several inputs, this counts the tuples sent on this input, including those still queued"}
        acked: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        executeLatency: {$ref: "#/components/schemas/Decimal"}
    StormOutput:
      type: object
      required: [stream, window, transferred]
      properties:
        stream: {type: string}
        window: {$ref: "#/components/schemas/Window"}
        transferred: {type: integer, format: int64}
        emitted: {type: integer, format: int64}
        acked: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        completeLatency: {$ref: "#/components/schemas/Decimal"}
    StormTask:
      type: object
      allOf: [{$ref: "#/components/schemas/StormStats"}, {$ref: "#/components/schemas/StormHostPort"}, {$ref: "#/components/schemas/StormUptime"}]
      required: [id, encodedId, window]
      properties:
        id: {type: string}
        encodedId: {type: string}
        window: {$ref: "#/components/schemas/Window"}
    StormError:
      type: object
      allOf: [{$ref: "#/components/schemas/StormErrorPlace"}]
      required: [error]
      properties:
        error: {type: string}
    StormHostPorts:
      type: object
      required: [hostPortList]
      properties:
        hostPortList: {type: array, items: {$ref: "#/components/schemas/StormHostPort"}}
    StormRebalance:
      type: object
      properties:
        rebalanceOptions: {$ref: "#/components/schemas/StormRebalanceOptions"}
    StormRebalanceOptions:
      type: object
      properties:
        numWorkers: {$ref: "#/components/schemas/StormCount"}
        executors: {type: object, additionalProperties: {$ref: "#/components/schemas/StormCount"}}
    StormOperation:
      type: object
      required: [topologyOperation, topologyId, status]
      properties:
        topologyOperation: {type: string, enum: [activate, deactivate, rebalance, kill]}
        topologyId: {type: string}
        status: {type: string, enum: [success]}

    Health:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ok]}
    Session:
      type: object
      required: [name, role, local]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        pools: {$ref: "#/components/schemas/Texts"}
        local: {type: boolean}
    SignIn:
      type: object
      properties:
        code: {type: string}
        token: {type: string}
    Cluster:
      type: object
      required: [nodes, pools]
      properties:
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}
    Node:
      type: object
      required: [name, role, state, version, address, workers, slots, cpus, memory_mb]
      properties:
        name: {type: string}
        role: {type: string, enum: [nimbus, supervisor]}
        state: {type: string, enum: [leader, standby, up, full, suspect, fenced, draining, drained]}
        reason: {type: string, description: What is wrong with the node's disk}
        version: {type: string}
        address: {type: string}
        pool: {type: string}
        platform: {type: string}
        workers: {type: integer}
        slots: {type: integer}
        cpus: {type: integer}
        memory_mb: {type: integer}
        started: {type: string, format: date-time}
    Pool:
      type: object
      required: [name, nodes, workers, quota]
      properties:
        name: {type: string}
        nodes: {type: integer}
        workers: {type: integer}
        quota: {type: integer}
    Topology:
      type: object
      required: [name, state, version, code, pool, submitted, workers]
      properties:
        name: {type: string}
        state: {$ref: "#/components/schemas/State"}
        reason: {type: string}
        version: {type: integer}
        code: {type: string}
        pool: {type: string}
        submitted: {type: string, format: date-time}
        config: {$ref: "#/components/schemas/TextMap"}
        workers: {type: array, items: {$ref: "#/components/schemas/Worker"}}
        unconfirmed: {type: array, items: {$ref: "#/components/schemas/UnconfirmedWorker"}}
        deployment: {type: string}
        next_deployment: {type: string}
        next_waits: {type: boolean}
        rebalance_refusal: {type: string, description: "Why a rebalance would be refused now, if it would. Not in a cluster's listing"}
        errors_since: {type: string, format: date-time, description: "Set if the errors and the history are complete only from this time, because all nimbuses have restarted since the submit. Not in a cluster's listing"}
        pipeline: {type: string, description: Set if the topology is a pool of this pipeline}
        failed_deployment: {type: string}
        failure: {type: string}
        guarantee: {type: string, enum: [at-most-once, at-least-once, exactly-once]}
        checkpoints: {$ref: "#/components/schemas/Checkpoints"}
        stall: {$ref: "#/components/schemas/Stall"}
        summary: {$ref: "#/components/schemas/Summary"}
        waits: {type: array, items: {$ref: "#/components/schemas/Wait"}}
        warnings: {type: array, items: {type: string}}
        log_level: {type: string}
        spouts: {$ref: "#/components/schemas/Figures"}
        bottleneck: {$ref: "#/components/schemas/Bottleneck"}
    Checkpoints:
      description: Where a topology's checkpoints are stored.
      type: object
      required: [url]
      properties:
        url: {type: string}
        endpoint: {type: string}
        region: {type: string}
        node: {type: string, description: Set if the URL is a folder that exists only on this node}
    Worker:
      type: object
      required: [index, node, pid, state, epoch, address, restarts, version, tasks]
      properties:
        index: {type: integer}
        node: {type: string}
        pid: {type: integer}
        state: {type: string, enum: [starting, running, inactive, finished, restarting, unknown]}
        epoch: {type: integer, format: int64}
        address: {type: string}
        restarts: {type: integer}
        version: {type: string}
        error: {type: string}
        tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
        unsupervised: {type: boolean, description: "The worker's supervisor does not respond, so the worker reports directly to nimbus"}
    UnconfirmedWorker:
      description: A worker that was replaced or killed, and is not known to have ended.
      type: object
      required: [index, node, since]
      properties:
        index: {type: integer}
        node: {type: string}
        since: {type: string, format: date-time}
    Task:
      type: object
      required: [id, component]
      properties:
        id: {type: integer}
        component: {type: string}
    Submit:
      type: object
      required: [deployment, workers, pool, drain_ms]
      properties:
        deployment: {type: string, description: "A random name, which makes the request safe to repeat"}
        replace: {type: boolean}
        code: {type: string, description: "A binary's digest"}
        bundle: {type: string, description: "A YAML topology's digest"}
        args: {$ref: "#/components/schemas/Texts"}
        config: {$ref: "#/components/schemas/TextMap"}
        workers: {type: integer}
        pool: {type: string}
        cpus: {type: integer}
        memory_mb: {type: integer}
        secrets: {$ref: "#/components/schemas/Texts"}
        drain_ms: {type: integer, format: int64}
    Change:
      description: Each command reads the fields that it needs.
      type: object
      properties:
        deployment: {type: string}
        workers: {type: integer}
        executors: {type: object, additionalProperties: {type: integer}}
        tasks: {type: object, additionalProperties: {type: integer}}
        wait_ms: {type: integer, format: int64}
        submitted: {type: string, format: date-time, description: "If set, the command is refused with 409 unless the topology still has this submitted time"}
        forget: {type: boolean, description: Makes kill remove a topology whose state is unconfirmed}
        log_level: {type: string}
    Logs:
      type: object
      required: [parts, cursor]
      properties:
        parts: {type: array, items: {$ref: "#/components/schemas/LogPart"}}
        cursor: {type: string}
        silent_nodes: {$ref: "#/components/schemas/Texts"}
    LogPart:
      type: object
      required: [node, worker, text]
      properties:
        node: {type: string}
        worker: {type: integer}
        text: {type: string}
    Metrics:
      type: object
      required: [time, spouts, components, edges, workers]
      properties:
        time: {type: string, format: date-time}
        spouts: {$ref: "#/components/schemas/Figures"}
        bottleneck: {$ref: "#/components/schemas/Bottleneck"}
        stall: {$ref: "#/components/schemas/Stall"}
        summary: {$ref: "#/components/schemas/Summary"}
        last_checkpoint: {type: string, format: date-time}
        components: {type: array, items: {$ref: "#/components/schemas/ComponentMetrics"}}
        edges: {type: array, items: {$ref: "#/components/schemas/EdgeMetrics"}}
        workers: {type: array, items: {$ref: "#/components/schemas/WorkerMetrics"}}
    Summary:
      description: What became of the records that were read. Once it is settled, read + added = written + filtered + late + dead + removed.
      type: object
      required: [read, written, filtered, late, dead, settled, text, components]
      properties:
        read: {type: integer}
        written: {type: integer}
        filtered: {type: integer}
        late: {type: integer}
        dead: {type: integer}
        settled: {type: boolean}
        counted_since: {type: string, format: date-time, description: "Set if the summary and all totals begin at this time, because nimbus has restarted or the leader has changed during this version"}
        added: {type: array, items: {$ref: "#/components/schemas/Term"}}
        removed: {type: array, items: {$ref: "#/components/schemas/Term"}}
        text: {type: string}
        notes: {type: array, items: {type: string}, description: "The ways in which the figures may be incomplete or inexact"}
        components: {type: array, items: {$ref: "#/components/schemas/ComponentSummary"}}
    Term:
      type: object
      required: [count, what]
      properties:
        count: {type: integer}
        what: {type: string}
    ComponentSummary:
      type: object
      required: [name, in, out, filtered, late, failed]
      properties:
        name: {type: string}
        in: {type: integer}
        out: {type: integer}
        filtered: {type: integer}
        late: {type: integer}
        failed: {type: integer}
    Wait:
      description: The spout that holds back the watermark of a window or a join.
      type: object
      required: [component, spout, reason]
      properties:
        component: {type: string}
        spout: {type: string}
        watermark: {type: string, format: date-time}
        reason: {type: string}
    Stall:
      description: Why a topology that has work makes no durable progress.
      type: object
      required: [cause, seconds, reason]
      properties:
        cause: {type: string, enum: [outage, rollbacks, retries, failures, barrier, held, call, queue, store, publish, restore, unknown]}
        component: {type: string}
        seconds: {type: number, description: "How long there has been no progress"}
        reason: {type: string}
    Bottleneck:
      type: object
      required: [component, reason, advice]
      properties:
        component: {type: string}
        task: {type: integer}
        reason: {type: string}
        advice: {type: string}
    Figures:
      description: All fields except total cover about the last five seconds.
      type: object
      required: [total, per_second, latency, capacity, blocked, queued, held, pending]
      properties:
        total: {$ref: "#/components/schemas/Counts"}
        per_second: {$ref: "#/components/schemas/Rates"}
        latency: {$ref: "#/components/schemas/Latency"}
        capacity: {type: number, description: "The share of time in which the busiest task or executor was fully occupied"}
        blocked: {type: number, description: "The share of time in which backpressure held the tasks back"}
        queued: {type: integer, format: int64}
        held: {type: integer, format: int64}
        pending: {type: integer, format: int64}
        lag: {type: integer, format: int64}
        watermark: {type: string, format: date-time, description: "The earliest watermark among the tasks that have one"}
        own:
          description: >-
            The component's own metrics, and the engine's. Keyed state has the gauges gale_state_keys,
            gale_state_size_bytes, gale_state_memory_bytes and gale_state_disk_bytes, and the counters
            gale_state_cache_hits and gale_state_cache_misses.
          type: object
          additionalProperties: {$ref: "#/components/schemas/OwnMetric"}
    Counts:
      description: Exact counts, from the start of the topology's version or from the summary's counted_since.
      type: object
      required: [emitted, transferred, executed, acked, failed, replayed, retried, dead_lettered, restarts, mean_latency_ms]
      properties:
        emitted: {type: integer, format: int64}
        transferred: {type: integer, format: int64}
        executed: {type: integer, format: int64}
        acked: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        failed_by_cause: {type: object, additionalProperties: {type: integer, format: int64}}
        replayed: {type: integer, format: int64}
        retried: {type: integer, format: int64, description: "Failed calls that bolts tried again"}
        dead_lettered: {type: integer, format: int64}
        restarts: {type: integer, format: int64}
        mean_latency_ms: {type: number}
    Rates:
      type: object
      required: [emitted, executed, acked, failed, retried]
      properties:
        emitted: {type: number}
        executed: {type: number}
        acked: {type: number}
        failed: {type: number}
        retried: {type: number}
    Latency:
      type: object
      required: [mean_ms, p50_ms, p99_ms]
      properties:
        mean_ms: {type: number}
        p50_ms: {type: number}
        p99_ms: {type: number}
    OwnMetric:
      type: object
      required: [kind, value]
      properties:
        kind: {type: string, enum: [counter, gauge, timer]}
        value: {type: number}
        latency: {$ref: "#/components/schemas/Latency"}
    ComponentMetrics:
      type: object
      allOf: [{$ref: "#/components/schemas/Figures"}]
      required: [name, spout, executors, skew, tasks]
      properties:
        name: {type: string}
        spout: {type: boolean}
        executors: {type: integer}
        skew: {type: number, description: "The busiest task's rate divided by the mean rate"}
        tasks: {type: array, items: {$ref: "#/components/schemas/TaskMetrics"}}
    TaskMetrics:
      type: object
      allOf: [{$ref: "#/components/schemas/Figures"}]
      required: [id, worker]
      properties:
        id: {type: integer}
        worker: {type: integer}
    EdgeMetrics:
      type: object
      required: [from, to, stream, grouping, total, per_second]
      properties:
        from: {type: string}
        to: {type: string}
        stream: {type: string}
        timeless: {type: boolean, description: "The edge does not hold back the watermark of the bolt that it leads to"}
        ignores_watermarks: {type: boolean, description: "The bolt takes no account of the watermarks that come on the edge, as for a table"}
        grouping: {type: string}
        keys: {$ref: "#/components/schemas/Texts"}
        total: {type: integer, format: int64}
        per_second: {type: number}
    WorkerMetrics:
      type: object
      required: [index, started, cores, memory_bytes]
      properties:
        index: {type: integer}
        started: {type: string, format: date-time}
        cores: {type: number}
        memory_bytes: {type: integer, format: int64}
    Point:
      description: What happened in one period, which lasts for seconds and ends at time.
      type: object
      required: [time, seconds, spouts, components]
      properties:
        time: {type: string, format: date-time}
        seconds: {type: number}
        spouts: {$ref: "#/components/schemas/Step"}
        components: {type: object, additionalProperties: {$ref: "#/components/schemas/Step"}}
    Step:
      type: object
      allOf: [{$ref: "#/components/schemas/Latency"}]
      required: [emitted, transferred, executed, acked, failed, retried, capacity]
      properties:
        emitted: {type: integer, format: int64}
        transferred: {type: integer, format: int64}
        executed: {type: integer, format: int64}
        acked: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        retried: {type: integer, format: int64}
        capacity: {type: number}
    Failure:
      type: object
      required: [id, component, task, first, last, count, cause, error]
      properties:
        id: {type: string}
        component: {type: string}
        task: {type: integer}
        first: {type: string, format: date-time}
        last: {type: string, format: date-time}
        count: {type: integer, format: int64}
        cause: {type: string}
        error: {type: string}
        stack: {type: string}
        tuple: {type: string}
        position: {type: string}
        culprit: {type: string}
        trace_id: {type: string}
    Settings:
      type: object
      required: [topology, components]
      properties:
        topology: {type: array, items: {$ref: "#/components/schemas/Setting"}}
        components: {type: object, additionalProperties: {type: array, items: {$ref: "#/components/schemas/Setting"}}}
    Setting:
      type: object
      required: [key, value, origin]
      properties:
        key: {type: string}
        value: {type: string}
        origin: {type: string}
    Progress:
      type: object
      required: [pools, sources, tables, sources_matched, tables_matched]
      properties:
        pools: {type: array, items: {$ref: "#/components/schemas/PoolProgress"}, description: "All pools, regardless of the filter"}
        sources: {type: array, items: {$ref: "#/components/schemas/SourceProgress"}}
        tables: {type: array, items: {$ref: "#/components/schemas/TableProgress"}}
        sources_matched: {type: integer}
        tables_matched: {type: integer}
    CountsByState: {type: object, additionalProperties: {type: integer}}
    PoolProgress:
      type: object
      required: [pipeline, pool, topology, state, sources, tables, loads, freshness_seconds, load_freshness_seconds, raw_folders, raw_bytes, deltas_due, snapshots_due, loads_due, quarantined, errors]
      properties:
        pipeline: {type: string, description: "This field and pool are empty until a worker has reported them"}
        pool: {type: string}
        topology: {type: string}
        state: {type: string, enum: [running, inactive, finished, degraded, down], description: "degraded if some of its tasks do not answer, and down if none does"}
        problems: {$ref: "#/components/schemas/Texts"}
        asked: {type: string, format: date-time, description: "When the pool's workers were asked"}
        sources: {$ref: "#/components/schemas/CountsByState"}
        tables: {$ref: "#/components/schemas/CountsByState"}
        loads: {$ref: "#/components/schemas/CountsByState"}
        freshness_seconds: {type: number, description: "The worst freshness among the pool's tables"}
        load_freshness_seconds: {type: number, description: "The worst freshness among the loads of the pool's tables into warehouses"}
        raw_folders: {type: integer}
        raw_bytes: {type: integer, format: int64}
        deltas_due: {type: integer}
        snapshots_due: {type: integer}
        loads_due: {type: integer, description: "Deltas that wait for a warehouse"}
        quarantined: {type: integer, format: int64, description: "The events that are in its tables' quarantines now"}
        errors: {type: integer, format: int64, description: "The errors of the pool's sources, tables and loads"}
    SourceProgress:
      type: object
      required: [pipeline, pool, source, kind, state, version, stored_bytes, pending_bytes, lag, errors]
      properties:
        pipeline: {type: string}
        pool: {type: string}
        source: {type: string}
        kind: {type: string, enum: [files, kafka, postgres]}
        state: {type: string, enum: [reading, snapshotting, inactive, finished, removed, failing, unknown], description: "unknown if its task has stopped answering; its figures are then the last that were reported"}
        version: {type: integer, format: int64, description: "The version of the pipeline that the source's task runs"}
        stored_bytes: {type: integer, format: int64}
        pending_bytes: {type: integer, format: int64, description: "Bytes that have been read, but are not in raw yet"}
        lag: {type: integer, format: int64, description: "What has not been read yet, in records for Kafka and otherwise in bytes"}
        retained_wal_bytes: {type: integer, format: int64}
        snapshots: {type: array, items: {$ref: "#/components/schemas/SnapshotProgress"}}
        warnings: {$ref: "#/components/schemas/Texts"}
        errors: {type: integer, format: int64, description: "The errors since its task started"}
        last_error: {type: string}
        last_error_at: {type: string, format: date-time}
    SnapshotProgress:
      type: object
      required: [table, rows, estimated_rows]
      properties:
        table: {type: string}
        rows: {type: integer, format: int64}
        estimated_rows: {type: integer, format: int64}
    TableProgress:
      type: object
      required: [pipeline, pool, source, table, state, freshness_seconds, raw_folders, raw_bytes, deltas_due, snapshots_due, quarantined, quarantined_total, errors]
      properties:
        pipeline: {type: string}
        pool: {type: string}
        source: {type: string}
        table: {type: string}
        state: {type: string, enum: [current, unloaded, quarantined, behind, gone, inactive, paused, failing, unlisted, unknown], description: "As in gale cdc status, or unknown if a task does not answer or cannot tell yet"}
        freshness_seconds: {type: number, description: "The age of the oldest change that is in raw, but not in a delta yet"}
        latest_event: {type: string, format: date-time}
        raw_folders: {type: integer, description: "The raw folders that wait for the delta stage"}
        raw_bytes: {type: integer, format: int64}
        deltas_due: {type: integer, description: "Parquet files that are missing or behind"}
        snapshots_due: {type: integer}
        verified: {type: string, format: date-time, description: "When the table was last compared with its source database"}
        wrong_rows: {type: integer, format: int64, description: "The rows that differed in that comparison, and have not been repaired yet"}
        repaired_rows: {type: integer, format: int64, description: "The rows that have been repaired so far"}
        quarantined: {type: integer, format: int64, description: "The events that are in its quarantine now"}
        quarantined_total: {type: integer, format: int64, description: "The events that were quarantined since its tasks began"}
        latest_quarantined: {type: array, maxItems: 10, items: {$ref: "#/components/schemas/QuarantinedEvent"}, description: "The latest quarantined events, newest first"}
        breaks: {type: array, maxItems: 10, items: {$ref: "#/components/schemas/Break"}, description: "The latest breaks in the positions of the table's changes, oldest first"}
        problems: {$ref: "#/components/schemas/Texts"}
        loads: {type: array, items: {$ref: "#/components/schemas/LoadProgress"}}
        errors: {type: integer, format: int64, description: "The errors since its task started"}
        last_error: {type: string}
        last_error_at: {type: string, format: date-time}
    Break:
      type: object
      required: [found, reason, outcome]
      properties:
        found: {type: string, format: date-time}
        reason: {type: string}
        outcome: {type: string, enum: [continued, paused, read again, accepted]}
    QuarantinedEvent:
      type: object
      required: [place, reason]
      properties:
        place: {type: string, description: "FILE:LINE, or TOPIC/PARTITION@OFFSET"}
        reason: {type: string, description: "The error, without any values of the event"}
    LoadProgress:
      type: object
      required: [warehouse, state, freshness_seconds, version, deltas_due, errors]
      properties:
        warehouse: {type: string}
        state: {type: string, enum: [current, behind, paused, failing, unknown]}
        freshness_seconds: {type: number, description: "The age of the oldest change that is in raw, but not in this warehouse yet"}
        version: {type: integer, format: int64, description: "The version of the latest delta that the warehouse has"}
        deltas_due: {type: integer}
        errors: {type: integer, format: int64, description: "The errors since its task started"}
        last_error: {type: string}
        last_error_at: {type: string, format: date-time}
    Spans:
      type: object
      required: [spans]
      properties:
        spans: {type: array, items: {$ref: "#/components/schemas/Span"}}
        problems: {$ref: "#/components/schemas/Texts"}
    Span:
      type: object
      required: [trace_id, span_id, name, kind, worker, start, duration_ms, queue_ms, failed]
      properties:
        trace_id: {type: string}
        span_id: {type: string}
        parent_id: {type: string}
        name: {type: string}
        kind: {type: string, enum: [tree, execute, own]}
        task: {type: integer}
        worker: {type: integer}
        start: {type: string, format: date-time}
        duration_ms: {type: number}
        queue_ms: {type: number}
        failed: {type: boolean}
        cause: {type: string}
        culprit: {type: string}
        error: {type: string}
        tuple: {type: string}
        links: {type: array, items: {$ref: "#/components/schemas/Link"}}
        attributes: {$ref: "#/components/schemas/TextMap"}
    Link:
      type: object
      required: [trace_id, span_id]
      properties:
        trace_id: {type: string}
        span_id: {type: string}
    QueryAnswer:
      type: object
      required: [found, committed, task]
      properties:
        found: {type: boolean}
        value: {description: "Any JSON value, with secrets redacted. It is absent unless found is true"}
        committed: {type: boolean, description: "Whether the last complete checkpoint is known to give the same answer"}
        task: {type: integer, description: "The id of the task that owns the key"}
    Tapped:
      type: object
      required: [tuples]
      properties:
        tuples: {type: array, items: {$ref: "#/components/schemas/TappedTuple"}}
        problems: {$ref: "#/components/schemas/Texts"}
    TappedTuple:
      type: object
      required: [time, task, stream, tuple]
      properties:
        time: {type: string, format: date-time}
        task: {type: integer}
        stream: {type: string}
        tuple: {nullable: true}
    Letters:
      type: object
      required: [total, replayable, queued, removed]
      properties:
        letters: {type: array, items: {$ref: "#/components/schemas/Letter"}}
        total: {type: integer}
        replayable: {type: integer}
        queued: {type: integer}
        removed: {type: integer}
        oldest: {type: string, format: date-time}
        places: {$ref: "#/components/schemas/Texts"}
        cursor: {type: string}
        problems: {$ref: "#/components/schemas/Texts"}
    Letter:
      type: object
      required: [version, id, time, spout, position, cause, error, tries]
      properties:
        version: {type: integer}
        id: {type: string}
        time: {type: string, format: date-time}
        spout: {type: string}
        position: {type: string}
        cause: {type: string}
        component: {type: string}
        error: {type: string}
        tries: {type: integer}
        record: {nullable: true}
        wire: {type: string, format: byte}
        raw: {type: string}
        raw_bytes: {type: string, format: byte}
        stream: {type: string}
        task: {type: integer}
        queued: {type: boolean}
        node: {type: string, description: Set if the dead letter is stored in this node's own folder}
        place: {type: string, description: "Where it is stored if node is not set, which is a URL or the word nimbus"}
    Token:
      type: object
      required: [role]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        pools: {$ref: "#/components/schemas/Texts"}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time, description: "Only for admin:previous, the admin token that has been replaced"}
        sha256: {type: string, format: byte, description: "Only in the request that creates it"}
    Revocation:
      type: object
      nullable: true
      description: Null unless a node's credential was revoked
      properties:
        join_token: {type: boolean, description: "The join token that the node enrolled with is revoked too"}
    AdminRotation:
      type: object
      required: [id]
      properties:
        id: {type: string, description: "A random name, which makes the request safe to repeat"}
        grace_seconds: {type: integer, description: "How long the old token continues working"}
    AdminToken:
      type: object
      required: [token]
      properties:
        token: {type: string}
    KeyStatus:
      type: object
      required: [current, topologies, admin_token_derived]
      properties:
        current: {type: string, description: "The key's ID. A cluster from an earlier release has the word legacy here until its first rotation"}
        previous: {type: string, description: "Set from a rotation until the old key is retired"}
        topologies: {$ref: "#/components/schemas/Texts"}
        admin_token_derived: {type: boolean, description: "There is an admin token that changes with the key"}
    Record:
      type: object
      required: [offset, time, author, summary]
      properties:
        offset: {type: integer, format: int64}
        time: {type: string, format: date-time}
        author: {type: string}
        summary: {type: string}
    Pipeline:
      type: object
      required: [name, version, state, author, time, sources, pools, removed]
      properties:
        name: {type: string}
        version: {type: integer}
        state: {type: string, enum: [running, updating, degraded, deleting]}
        code: {type: string, description: "Absent if each node runs it with its own gale"}
        author: {type: string}
        time: {type: string, format: date-time}
        sources: {type: integer}
        pools: {type: array, items: {$ref: "#/components/schemas/PipelinePool"}}
        removed: {type: array, items: {type: string}, description: "The sources whose slots are yet to be dropped"}
        document: {type: string, description: "YAML, with literal passwords masked"}
    PipelinePool:
      type: object
      required: [name, topology, state, version, sources, workers]
      properties:
        name: {type: string}
        topology: {type: string}
        state: {type: string, enum: [running, updating, waiting, degraded, failed], description: "It is running once every worker has the latest version"}
        reason: {type: string}
        version: {type: integer, description: "The oldest version of the pipeline that one of the pool's workers runs, or 0"}
        sources: {type: integer}
        workers: {type: integer}
    PipelineVersion:
      type: object
      required: [version, time, author, summary]
      properties:
        version: {type: integer}
        time: {type: string, format: date-time}
        author: {type: string}
        summary: {type: string}
        document: {type: string, description: "YAML, with literal passwords masked"}
        changes: {type: array, items: {$ref: "#/components/schemas/Difference"}}
    Applied:
      type: object
      required: [version, before, changes, warnings, hazards, starts, restarts, stops]
      properties:
        version: {type: integer, description: "The version that the document has, or in a dry run would have"}
        before: {type: integer, description: "The version before the request, or 0"}
        changes: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        warnings: {$ref: "#/components/schemas/Texts"}
        hazards: {$ref: "#/components/schemas/Texts"}
        starts: {$ref: "#/components/schemas/Texts"}
        restarts: {$ref: "#/components/schemas/Texts"}
        stops: {$ref: "#/components/schemas/Texts"}
    Difference:
      description: A difference between two versions. If option is absent, it concerns a whole source or table.
      type: object
      required: [kind]
      properties:
        kind: {type: string, enum: [added, removed, changed]}
        source: {type: string}
        table: {type: string}
        option: {type: string, example: kafka.topics}
        from: {type: string}
        to: {type: string}
