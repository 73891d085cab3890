openapi: 3.1.0
info:
  title: Kernlight
  version: "1"
  description: >-
    The API of `kernlight server`. Times in replies are Unix milliseconds, and replies may gain fields. Each operation's
    `security` names the scope that its token needs. An admin's passes for all, and a writer's for participant. The admin of
    `--token-file` chooses a project with the header `Kernlight-Project` or the parameter `project`. A body may be
    compressed, with a `Content-Encoding` of gzip or zstd.
servers: [{url: ../..}]

paths:
  /api/v1/status:
    get:
      summary: What the project holds
      security: &read [{bearer: [read]}, {basic: [read]}]
      parameters: [&capture {$ref: "#/components/parameters/capture"}]
      responses:
        "200": {description: All of its data, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /api/v1/labels:
    get:
      summary: Labels, and the total of each value
      security: *read
      parameters:
        - *capture
        - &type {$ref: "#/components/parameters/type"}
        - &where {$ref: "#/components/parameters/where"}
        - &from {$ref: "#/components/parameters/from"}
        - &to {$ref: "#/components/parameters/to"}
        - &one_file {name: file, in: query, description: One of the status's `files`, schema: {type: string}}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 200}}
      responses:
        "200": {description: By name, content: {application/json: {schema: {$ref: "#/components/schemas/Labels"}}}}
        default: *error
  /api/v1/timeline:
    get:
      summary: Totals over time
      security: *read
      parameters: [*capture, *type, *where, *from, *to, *one_file,
                   {name: points, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 120}}]
      responses:
        "200": {description: In buckets, content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: *error
  /api/v1/flamegraph:
    get:
      summary: The call tree
      security: *read
      parameters:
        - *capture
        - *type
        - *where
        - *from
        - *to
        - *one_file
        - &focus {name: focus, in: query, description: Keeps the stacks with a frame that this pattern finds, schema: {type: string}}
        - &ignore {name: ignore, in: query, description: Drops such stacks, schema: {type: string}}
        - &hide {name: hide, in: query, description: Takes such frames out of their stacks, schema: {type: string}}
        - &frames {name: frames, in: query, schema: {enum: [all, python], default: all}}
        - &recursion {name: recursion, in: query, schema: {enum: [keep, fold], default: keep}}
        - &direction {name: direction, in: query, schema: {enum: [top-down, bottom-up, callers, callees], default: top-down}}
        - &function {name: function, in: query, description: "A whole name, for callers, callees and lines", schema: {type: string}}
        - &function_file {name: function_file, in: query, description: Its file; any if absent, schema: {type: string}}
        - &group {name: group, in: query, description: "The label of the root's children, or - for none", schema: {type: string}}
        - {name: max_nodes, in: query, schema: {type: integer, minimum: 1, maximum: 200000, default: 20000}}
        - {name: expand, in: query, description: Adds nodes from under the calls whose names start so, schema: {type: string}}
        - {name: expand_depth, in: query, description: The depth of those calls, schema: {type: integer, minimum: 1, maximum: 4097}}
      responses:
        "200": {description: By column, content: {application/json: {schema: {$ref: "#/components/schemas/Flamegraph"}}}}
        default: *error
  /api/v1/top:
    get:
      summary: Functions by cost
      security: *read
      parameters: [*capture, *type, *where, *from, *to, *limit, *one_file, *focus, *ignore, *hide, *frames]
      responses:
        "200": {description: By self time, content: {application/json: {schema: {$ref: "#/components/schemas/Top"}}}}
        default: *error
  /api/v1/lines:
    get:
      summary: One function's time by line
      security: *read
      parameters: [*capture, *type, *where, *from, *to, *limit, *one_file, *focus, *ignore, *hide, *frames, *function, *function_file]
      responses:
        "200": {description: By total time, content: {application/json: {schema: {$ref: "#/components/schemas/Lines"}}}}
        default: *error
  /api/v1/losses:
    get:
      summary: What was dropped, and why
      security: *read
      parameters: [*capture, *type, *where, *from, *to, *one_file]
      responses:
        "200": {description: By collector, content: {application/json: {schema: {$ref: "#/components/schemas/Losses"}}}}
        default: *error
  /api/v1/why:
    get:
      summary: Why GPUs were idle or hung
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file]
      responses:
        "200": {description: Largest first, content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        default: *error
  /api/v1/diff:
    get:
      summary: What changed between two selections
      security: *read
      parameters:
        - *capture
        - *type
        - *where
        - *from
        - *to
        - *limit
        - *one_file
        - *hide
        - *frames
        - *recursion
        - {name: before_where, in: query, description: "Instead of `where`, for that side", schema: {type: string}}
        - {name: before_from, in: query, description: "Instead of `from`, for that side", schema: {type: string}}
        - {name: before_to, in: query, description: "Instead of `to`, for that side", schema: {type: string}}
        - {name: before_capture, in: query, description: "Instead of `capture`, for that side", schema: {type: string}}
        - {name: before_file, in: query, description: "Instead of `file`, for that side", schema: {type: string}}
        - {name: after_where, in: query, description: "Instead of `where`, for that side", schema: {type: string}}
        - {name: after_from, in: query, description: "Instead of `from`, for that side", schema: {type: string}}
        - {name: after_to, in: query, description: "Instead of `to`, for that side", schema: {type: string}}
        - {name: after_capture, in: query, description: "Instead of `capture`, for that side", schema: {type: string}}
        - {name: after_file, in: query, description: "Instead of `file`, for that side", schema: {type: string}}
        - {name: absolute, in: query, description: Compare amounts and not shares, schema: {type: boolean, default: false}}
        - {name: max_nodes, in: query, schema: {type: integer, minimum: 1, maximum: 200000, default: 20000}}
      responses:
        "200": {description: A table and a tree, content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}}
        default: *error
  /api/v1/metrics:
    get:
      summary: The metrics that have points
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file,
                   &form {name: format, in: query, schema: {enum: [json, csv, table], default: json}}]
      responses:
        "200":
          description: What was not measured is null
          content: {application/json: {schema: {$ref: "#/components/schemas/Metrics"}}, text/csv: {}, text/plain: {}}
        default: *error
  /api/v1/series:
    get:
      summary: One metric over time
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file, *form,
                   {name: metric, in: query, required: true, schema: {type: string}},
                   {name: by, in: query, description: "Labels with commas between, or `none`; by default every label", schema: {type: string}},
                   {name: stat, in: query, schema: {type: string},
                    description: "Gauges: mean, min, max, sum. Amounts: rate, sum. Histograms: p50 or another percentile, mean, rate, count"},
                   {name: points, in: query, schema: {type: integer, minimum: 1, maximum: 2000, default: 120}},
                   {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}]
      responses:
        "200":
          description: What was not measured is null
          content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}, text/csv: {}, text/plain: {}}
        default: *error
  /api/v1/gpus:
    get:
      summary: Each GPU's load, health and holders
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file, *form,
                   {name: points, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 30}},
                   {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 2000}}]
      responses:
        "200":
          description: What was not measured is null
          content: {application/json: {schema: {$ref: "#/components/schemas/Gpus"}}, text/csv: {}, text/plain: {}}
        default: *error
  /api/v1/report:
    get:
      summary: The ledger of GPU-hours held, busy and idle
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file, *form,
                   {name: by, in: query, description: Labels with commas between, schema: {type: string, default: namespace}},
                   {name: price, in: query, description: Of a GPU-hour, schema: {type: number, minimum: 0}}]
      responses:
        "200":
          description: What was not measured is null
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}, text/csv: {}, text/plain: {}}
        default: *error
  /mcp:
    post:
      summary: The Model Context Protocol, over Streamable HTTP
      security: *read
      requestBody: {description: A JSON-RPC message, content: {application/json: {}}}
      responses:
        "200": {description: Its response, content: {application/json: {}}}
        "202": {description: It was a notification}
        default: {description: A JSON-RPC error or the API's own, content: {application/json: {}}}
  /api/v1/profile:
    get:
      summary: A profile as a file
      security: *read
      parameters: [*capture, *type, *where, *from, *to,
                   *one_file, *focus, *ignore, *hide, *frames, *recursion, *direction, *function, *function_file, *group,
                   {name: format, in: query, schema: {enum: [pprof, folded, speedscope, svg, html, json, top, perfetto], default: pprof}}]
      responses:
        "200": {description: In that format, content: {"*/*": {}}}
        default: *error
  /api/v1/spans:
    get:
      summary: The timeline of a capture or of files
      security: *read
      parameters: [*capture, *where, *from, *to, *one_file,
                   {name: max_spans, in: query, schema: {type: integer, minimum: 1, maximum: 2000000, default: 2000000}}]
      responses:
        "200": {description: By track, content: {application/json: {schema: {$ref: "#/components/schemas/Spans"}}}}
        default: *error
  /api/v1/files:
    post:
      summary: Hold a file for a while, apart from the store, to be queried as `capture`
      security: *read
      parameters: [{name: name, in: query, description: For messages, schema: {type: string}}]
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200": {description: It can be read, content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: string}}}}}}
        default: *error

  /api/v1/batches:
    post:
      summary: Store one batch
      description: Sending it again is always safe. A refused batch stores nothing.
      security: &write [{bearer: [write]}, {basic: [write]}]
      requestBody: &bytes {required: true, content: {application/octet-stream: {}}}
      responses:
        "200":
          description: It is durable. `stored` is false if the server had it already.
          content: {application/json: {schema: {type: object, required: [stored], properties: {stored: {type: boolean}}}}}
        default: *error
  /api/v1/profiles:
    post:
      summary: Store a pprof, folded, `perf script` or OTLP profile
      security: *write
      parameters:
        - {name: label, in: query, description: KEY=VALUE, schema: {type: array, maxItems: 32, items: {type: string}}}
        - {name: keep_time, in: query, description: Else it ends now, schema: {type: boolean, default: false}}
      requestBody: &file {required: true, content: {application/octet-stream: {}, multipart/form-data: {}}}
      responses:
        "200": {description: It is durable, content: {application/json: {schema: {$ref: "#/components/schemas/Upload"}}}}
        default: *error

  /api/v1/agents:
    get:
      summary: The project's agents
      security: *read
      responses:
        "200":
          description: By node
          content:
            application/json:
              schema:
                type: object
                required: [now_ms, agents]
                properties: {now_ms: {type: integer}, agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}}
        default: *error
  /api/v1/agents/report:
    post:
      summary: An agent's report on itself
      security: *write
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Agent"}}}}
      responses:
        "200": &empty {description: Taken, content: {application/json: {schema: {type: object, properties: {}}}}}
        default: *error

  /api/v1/symbols:
    get:
      summary: The 10,000 build ids whose symbols were used last
      security: *read
      responses:
        "200":
          description: The latest first
          content:
            application/json:
              schema:
                type: object
                required: [symbols]
                properties: {symbols: {type: array, items: {$ref: "#/components/schemas/Symbols"}}}
        default: *error
    delete:
      summary: Remove the symbols of a build id
      security: &admin [{bearer: [admin]}, {basic: [admin]}]
      parameters: [&build_id {name: build_id, in: query, required: true, schema: {type: string, pattern: "^([0-9a-f]{2}){1,32}$"}}]
      responses:
        "200":
          description: Removed
          content: {application/json: {schema: {type: object, required: [removed], properties: {removed: {type: string}}}}}
        default: *error
  /api/v1/symbols/offers:
    post:
      summary: Ask whether the server wants a file's symbols, and how its upload stands
      security: *write
      parameters:
        - *build_id
        - &upload {name: upload, in: query, required: true, description: Random, schema: {type: string, pattern: "^([0-9a-f]{2}){1,16}$"}}
        - {name: quality, in: query, required: true, schema: {$ref: "#/components/schemas/Quality"}}
        - {name: size, in: query, required: true, schema: {type: integer}}
        - {name: insist, in: query, description: Despite another's claim or an earlier refusal, schema: {type: boolean}}
      responses:
        "200": {description: What to do, content: {application/json: {schema: {$ref: "#/components/schemas/Offer"}}}}
        default: *error
  /api/v1/symbols/parts:
    post:
      summary: Send the next part of a file that is wanted
      security: *write
      parameters:
        - *upload
        - {name: offset, in: query, required: true, schema: {type: integer}}
        - {name: total, in: query, required: true, schema: {type: integer}}
        - {name: sha256, in: query, required: true, description: Of this part, schema: {type: string}}
      requestBody: *bytes
      responses:
        "200":
          description: Taken
          content:
            application/json:
              schema: {type: object, required: [received_bytes], properties: {received_bytes: {type: integer}}}
        default: *error

  /api/manifests.yaml:
    get:
      summary: The agents' Kubernetes manifest, ready to apply, with a new write token of the project
      security: *admin
      parameters:
        - {name: image, in: query, description: Kernlight's image as the nodes pull it, schema: {type: string, default: "localhost/kernlight:VERSION"}}
        - {name: server, in: query, description: This server's URL as the agents reach it. By default that of the request, schema: {type: string}}
      responses:
        "200": {description: For `kubectl apply -f -`, content: {application/yaml: {schema: {type: string}}}}
        default: *error
  /api/v1/tokens:
    get:
      summary: The project's tokens
      security: *admin
      responses:
        "200":
          description: The oldest first, without the tokens themselves
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}
        default: *error
    post:
      summary: Make a token
      security: *admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [scope]
              properties: {scope: {enum: [participant, read, write, admin]}, name: {type: string}, expires_in: {type: string, examples: [90d]}}
      responses:
        "200": {description: The only time that it is shown, content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
        default: *error
  /api/v1/tokens/{id}:
    delete:
      summary: Revoke a token
      security: *admin
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: Revoked
          content: {application/json: {schema: {type: object, required: [revoked], properties: {revoked: {const: true}}}}}
        default: *error
  /api/v1/captures:
    get:
      summary: The project's captures
      security: *read
      responses:
        "200":
          description: Oldest first, without `participants`, `processes` and `others`
          content:
            application/json:
              schema:
                type: object
                required: [captures]
                properties: {captures: {type: array, items: {$ref: "#/components/schemas/Capture"}}}
        default: *error
    post:
      summary: Begin a capture
      description: With none of `duration_ms`, `last_ms` and `session`, it records until it is ended or times out.
      security: *admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                where: {type: string, description: A selector}
                title: {type: string, maxLength: 256}
                duration_ms: &span {type: integer, minimum: 1, maximum: 86400000}
                last_ms: *span
                session: {type: boolean}
                pc_sampling: {type: boolean, description: Also sample inside GPU kernels. Not with `last_ms`}
                timeout_ms: *span
      responses: &manifest
        "200": {description: Its manifest, content: {application/json: {schema: {$ref: "#/components/schemas/Capture"}}}}
        default: *error
  /api/v1/captures/{id}:
    get:
      summary: A capture's manifest, as it stands
      security: *read
      parameters: [&id {name: id, in: path, required: true, schema: {type: string}}]
      responses: *manifest
    delete:
      summary: Delete a closed capture
      security: *admin
      parameters: [*id]
      responses:
        "200":
          description: It is gone, and its objects will follow
          content: {application/json: {schema: {type: object, required: [deleted], properties: {deleted: {const: true}}}}}
        default: *error
  /api/v1/captures/{id}/{step}:
    post:
      summary: Start or stop a session, or end any capture
      security: *admin
      parameters: [*id, {name: step, in: path, required: true, schema: {enum: [start, stop, end]}}]
      requestBody: {content: {application/json: {schema: {type: object, properties: {duration_ms: *span}}}}}
      responses: *manifest
  /api/v1/capture-files/{id}/{file}:
    get:
      summary: One process's file of a closed capture
      security: *read
      parameters: [*id, {name: file, in: path, required: true, schema: {type: string}}]
      responses: {"200": {description: A .klight file, content: {application/octet-stream: {}}}, default: *error}
  /api/v1/pauses:
    get:
      summary: The rules that pause GPU tracing
      security: *read
      responses: &pauses
        "200": {description: The last that matches wins, content: {application/json: {schema: {$ref: "#/components/schemas/Pauses"}}}}
        default: *error
    post:
      summary: Pause or resume GPU tracing
      security: *admin
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [paused], properties: {where: {type: string}, paused: {type: boolean}}}
      responses: *pauses
  /api/v1/participant/orders:
    get:
      summary: Wait for orders to capture or pause
      security: &taking-part [{bearer: [participant]}, {basic: [participant]}]
      parameters:
        - &participant {name: participant, in: query, required: true, schema: {type: string, maxLength: 64}}
        - {name: version, in: query, description: Of the orders that it has, schema: {type: string}}
        - {name: wait, in: query, description: In seconds, schema: {type: integer, minimum: 0, maximum: 50, default: 50}}
        - {name: paused, in: query, description: How many processes they pause, schema: {type: integer, minimum: 0}}
      responses: &protocol
        "200": {description: As docs/reference/capture-protocol.md has it, content: {application/json: {schema: {type: object}}}}
        default: *error
  /api/v1/participant/clock:
    get: {summary: The server's clock, security: *taking-part, responses: *protocol}
  /api/v1/participant/report:
    post:
      summary: Say which processes take part in a capture
      security: *taking-part
      parameters: [*participant, &joined {name: capture, in: query, required: true, schema: {type: string}}]
      requestBody: &message {required: true, content: {application/json: {schema: {type: object}}}}
      responses: *protocol
  /api/v1/participant/batches:
    post:
      summary: Add one batch to a process's file
      security: *taking-part
      parameters: [*participant, *joined, {name: process, in: query, required: true, schema: {type: string, maxLength: 64}}]
      requestBody: *bytes
      responses: *protocol
  /api/v1/participant/offer:
    post: {summary: Open a capture that nobody asked for, security: *taking-part, requestBody: *message, responses: *protocol}

  /api/v1/session:
    get:
      summary: The caller's project
      security: *read
      responses: &session
        "200":
          description: The state of the session
          content:
            application/json:
              schema: {type: object, required: [signed_in], properties: {project: {type: string}, signed_in: {type: boolean}, may_capture: {type: boolean}}}
        default: *error
    post: {summary: "Sign in, trading a token for a cookie that can only read", security: *read, responses: *session}
    delete: {summary: Sign out, security: *read, responses: *session}

  /ingest:
    post:
      summary: Pyroscope's upload of folded stacks or pprof
      security: *write
      parameters:
        - {name: name, in: query, required: true, schema: {type: string, examples: ["app{env=prod}"]}}
        - {name: from, in: query, schema: {type: string}}
        - {name: until, in: query, schema: {type: string}}
        - {name: format, in: query, schema: {enum: [pprof, folded, collapsed, groups, lines]}}
        - {name: sampleRate, in: query, schema: {type: integer, default: 100}}
        - {name: units, in: query, schema: {enum: [samples, objects, bytes, goroutines, lock_samples, lock_nanoseconds]}}
        - {name: spyName, in: query, schema: {type: string}}
      requestBody: *file
      responses: {"200": *empty, default: *error}
  /v1development/profiles:
    post:
      summary: OTLP's ExportProfilesServiceRequest, from v1.8 on
      security: *write
      requestBody: {required: true, content: {application/x-protobuf: {}}}
      responses:
        "200": {description: An ExportProfilesServiceResponse, content: {application/x-protobuf: {}}}
        default:
          description: A google.rpc.Status, or JSON for a refusal that comes before the profiles are read
          content: {application/x-protobuf: {}, application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  /opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export: &writing_call
    post:
      description: A unary call over gRPC or Connect, whose messages are those of the protocol that defines it.
      security: *write
      requestBody: &call {required: true, content: {application/grpc: {}, application/proto: {}}}
      responses: &answer {"200": {description: The response, content: {application/grpc: {}, application/proto: {}}}, default: *error}
  /push.v1.PusherService/Push: *writing_call
  /querier.v1.QuerierService/ProfileTypes: &reading_call
    post:
      description: A unary call of Grafana's Pyroscope data source, over gRPC or Connect.
      security: *read
      requestBody: *call
      responses: *answer
  /querier.v1.QuerierService/LabelNames: *reading_call
  /querier.v1.QuerierService/LabelValues: *reading_call
  /querier.v1.QuerierService/Series: *reading_call
  /querier.v1.QuerierService/SelectSeries: *reading_call
  /querier.v1.QuerierService/SelectMergeStacktraces: *reading_call

  /api/v1/openapi.json:
    get:
      summary: This document
      security: *read
      responses: {"200": {description: OpenAPI 3.1, content: {application/json: {}}}, default: *error}
  /metrics:
    get:
      summary: Prometheus metrics
      security: *read
      responses: {"200": {description: The text format, content: {text/plain: {}}}, default: *error}
  /ready:
    get:
      summary: Whether the server can do its job
      security: []
      responses: &health {"200": {description: It can, content: {text/plain: {}}}}
  /healthy:
    get: {summary: Whether the server runs, security: [], responses: *health}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password.}
  parameters:
    type: {name: type, in: query, description: "The sample type: cpu, else the first", schema: {type: string}}
    where: {name: where, in: query, description: A selector, schema: {type: string, examples: ['{pod=~"train-.*",rank="0"}']}}
    from:
      {name: from, in: query, description: "RFC 3339, Unix seconds or now-15m; an hour before `to` if absent", schema: {type: string}}
    capture: {name: capture, in: query, description: "A closed capture, or opened files with commas between, to read instead of the store", schema: {type: string}}
    to: {name: to, in: query, description: Not included, schema: {type: string, default: now}}
  responses:
    Error:
      description: A refusal or a failure. 429, 503 and 507 come with Retry-After; they and 500 may pass.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the remedy}
        code: {type: string, description: For Connect}
        message: {type: string, description: For Connect}
    Status:
      type: object
      required: [version, source, files, now_ms, first_ms, last_ms, batches, types, warnings]
      properties:
        version: &text {type: string}
        source: {enum: [server, files]}
        files: &texts {type: array, items: {type: string}}
        now_ms: &number {type: integer}
        first_ms: &number_or_null {type: [integer, "null"]}
        last_ms: *number_or_null
        batches: *number
        types: {type: array, items: {type: object, required: [name, unit], properties: {name: *text, unit: *text}}}
        warnings: *texts
    Spans:
      type: object
      required: [start_ms, left_out, left_out_under_ns, tracks, sites, stacks, frames]
      properties:
        start_ms: *number
        left_out: *number
        left_out_under_ns: *number
        tracks:
          type: array
          items:
            type: object
            required: [kind, id, labels, start, length, site]
            properties:
              kind: {enum: [thread, stream, gaps]}
              id: *number
              labels: {type: object, additionalProperties: *text}
              start: &span_column {type: array, items: *number}
              length: *span_column
              site: *span_column
              correlation: *span_column
              bytes: *span_column
        sites: {type: object, properties: {kind: *texts, name: *texts, stack: *span_column, shape: {type: array, items: *span_column}}}
        stacks: {type: object, properties: {parent: *span_column, frame: *span_column}}
        frames: {type: object, properties: {name: *texts, kind: *texts, file: *texts, line: *span_column}}
    Labels:
      type: object
      required: [type, unit, from_ms, to_ms, total, labels]
      properties:
        type: *text
        unit: *text
        from_ms: &start {type: integer, description: The start of the range that was really read}
        to_ms: *number
        total: *number
        labels:
          type: array
          items:
            type: object
            required: [name, values, more]
            properties:
              name: *text
              values: {type: array, items: {type: object, required: [value, total], properties: {value: *text, total: *number}}}
              more: &more {type: integer, description: How many are past the limit}
    Timeline:
      type: object
      required: [type, unit, from_ms, to_ms, start_ms, step_ms, values]
      properties:
        type: *text
        unit: *text
        from_ms: *start
        to_ms: *number
        start_ms: {type: integer, description: Of the first bucket}
        step_ms: *number
        values: &numbers {type: array, items: {type: integer}}
        why_empty: &why_empty {type: string, description: Present when there is nothing}
    Flamegraph:
      type: object
      required: [type, unit, from_ms, to_ms, total, frames, nodes, hidden_nodes]
      properties:
        type: *text
        unit: *text
        from_ms: *start
        to_ms: *number
        total: *number
        frames:
          type: object
          required: [name, kind, file, line]
          properties: {name: *texts, kind: {type: array, items: {$ref: "#/components/schemas/Kind"}}, file: *texts, line: *numbers}
        nodes:
          description: Depth first. Node 0 is the root, whose parent is -1.
          type: object
          required: [parent, frame, total, self]
          properties: {parent: *numbers, frame: *numbers, total: *numbers, self: *numbers}
        hidden_nodes: *more
    Kind: {enum: [native, kernel, python, go, java, js, gpu, range, note, process]}
    Top:
      type: object
      required: [type, unit, from_ms, to_ms, total, functions, more]
      properties:
        type: *text
        unit: *text
        from_ms: *start
        to_ms: *number
        total: *number
        functions:
          type: array
          items:
            type: object
            required: [name, kind, file, line, self, total]
            properties: {name: *text, kind: &kind {$ref: "#/components/schemas/Kind"}, file: *text, line: *number, self: *number, total: *number}
        more: *more
    Lines:
      type: object
      required: [type, unit, from_ms, to_ms, total, function_self, function_total, lines, more]
      properties:
        type: *text
        unit: *text
        from_ms: *start
        to_ms: *number
        total: *number
        function_self: *number
        function_total: *number
        lines:
          type: array
          items:
            type: object
            required: [file, line, self, total, callee]
            properties: {file: *text, line: *number, self: *number, total: *number, callee: *text}
        more: *more
    DiffSide:
      type: object
      required: [from_ms, to_ms, total, samples, samples_basis]
      properties: {from_ms: *start, to_ms: *number, total: *number, samples: *number, samples_basis: {enum: [period, counted, assumed]}}
    Diff:
      type: object
      required: [type, unit, absolute, before, after, functions, grew, shrank, more, frames, nodes, hidden_nodes]
      properties:
        type: *text
        unit: *text
        absolute: {type: boolean}
        before: {$ref: "#/components/schemas/DiffSide"}
        after: {$ref: "#/components/schemas/DiffSide"}
        functions:
          description: What grew beyond noise, what shrank beyond noise, then the rest; each by the size of `change`
          type: array
          items:
            type: object
            properties:
              {name: *text, kind: *kind, file: *text, line: *number, before_self: *number, before_total: *number, self: *number,
               total: *number, change: {type: number}, significant: {type: boolean}, self_change: {type: number},
               self_significant: {type: boolean}, total_change: {type: number}, total_significant: {type: boolean}}
        grew: *number
        shrank: *number
        more: *more
        frames: {type: object, properties: {name: *texts, kind: {type: array, items: *kind}, file: *texts, line: *numbers}}
        nodes:
          description: As a flamegraph's, whose `total` and `self` are those after
          type: object
          properties:
            {parent: *numbers, frame: *numbers, total: *numbers, self: *numbers, before_total: *numbers, before_self: *numbers,
             significant: {type: array, items: {type: boolean}}}
        hidden_nodes: *more
        why_empty: *why_empty
    LossList:
      type: array
      items:
        type: object
        required: [what, why, count]
        properties: {what: *text, why: *text, count: *number, labels: &label_set {type: object, additionalProperties: *text}}
    Losses:
      type: object
      required: [from_ms, to_ms, losses]
      properties: {from_ms: *start, to_ms: *number, losses: &losses {$ref: "#/components/schemas/LossList"}}
    Frame:
      type: [object, "null"]
      required: [name, kind, file, line]
      properties: {name: *text, kind: *kind, file: *text, line: *number}
    Place:
      type: [object, "null"]
      required: [frame, stack]
      properties:
        time_ns: *number
        frame: {$ref: "#/components/schemas/Frame"}
        stack: {type: array, description: The root first, items: {$ref: "#/components/schemas/Frame"}}
    Finding:
      type: object
      required: [kind, title, time_ns, share, job, job_share, rank, detail, advice, places]
      properties:
        kind: *text
        title: *text
        time_ns: *number
        share: {type: number}
        job: &text_or_null {type: [string, "null"]}
        job_share: {type: number}
        rank: *text_or_null
        detail: *text
        advice: *text
        places: &places {type: array, items: {$ref: "#/components/schemas/Place"}}
        lost_at: *places
    Hang:
      type: object
      required: [job, groups, more]
      properties:
        job: *text_or_null
        more: *more
        groups:
          type: array
          items:
            type: object
            required: [ranks, count, labels, differs, state, stuck_ns, place, unfinished]
            properties:
              ranks: *texts
              count: *number
              labels: *label_set
              differs: {type: boolean}
              state: {enum: [in a sync, blocked, launching nothing, waiting for the GPU, running, gone]}
              stuck_ns: *number
              place: {$ref: "#/components/schemas/Place"}
              unfinished: {$ref: "#/components/schemas/Place"}
    Why:
      type: object
      required: [from_ms, to_ms, window_ns, busy_ns, idle_ns, findings, hangs, more, losses]
      properties:
        from_ms: *start
        to_ms: *number
        window_ns: *number
        busy_ns: *number
        idle_ns: *number
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        hangs: {type: array, items: {$ref: "#/components/schemas/Hang"}}
        hangs_at_ms: *number
        more: *more
        losses: *losses
        why_empty: *why_empty
    Metrics:
      type: object
      required: [from_ms, to_ms, metrics]
      properties:
        from_ms: *start
        to_ms: *number
        metrics:
          type: array
          items:
            type: object
            required: [name, kind, unit, help, series, labels]
            properties: {name: *text, kind: &metric_kind {enum: [gauge, amount, histogram]}, unit: *text, help: *text, series: *number, labels: *texts}
    Series:
      type: object
      required: [from_ms, to_ms, start_ms, step_ms, metric, kind, unit, stat, omitted, series]
      properties:
        from_ms: *start
        to_ms: *number
        start_ms: *number
        step_ms: *number
        metric: *text
        kind: *metric_kind
        unit: *text
        stat: *text
        omitted: *more
        series:
          type: array
          items:
            type: object
            required: [labels, value, values]
            properties: {labels: *label_set, value: &measure {type: [number, "null"]}, values: &measures {type: array, items: *measure}}
    Gpus:
      type: object
      required: [from_ms, to_ms, start_ms, step_ms, omitted, gpus]
      properties:
        from_ms: *start
        to_ms: *number
        start_ms: *number
        step_ms: *number
        omitted: *more
        gpus:
          type: array
          items:
            type: object
            required: [labels, selector, source, is_up, utilization, utilizations, throttled_seconds, holders]
            properties:
              labels: *label_set
              selector: *text
              source: {enum: [nvml, traced]}
              is_up: {type: [boolean, "null"]}
              utilization: *measure
              utilizations: *measures
              memory_used_bytes: *measure
              memory_capacity_bytes: *measure
              power_watts: *measure
              power_limit_watts: *measure
              temperature_celsius: *measure
              ecc_errors: *measure
              xid_errors: *measure
              throttled_seconds: {type: object, additionalProperties: *measure}
              holders: {type: array, items: {type: object, properties: {labels: *label_set, held_seconds: *measure}}}
    Account:
      type: object
      required: [held_hours, busy_hours, idle_hours, unknown_hours, traced_hours, energy_kwh, cost, idle_cost]
      properties:
        labels: *label_set
        held_hours: *measure
        busy_hours: *measure
        idle_hours: *measure
        unknown_hours: *measure
        traced_hours: *measure
        energy_kwh: *measure
        cost: *measure
        idle_cost: *measure
        cause:
          type: [object, "null"]
          properties: {kind: {enum: [host blocked, host in sync, host busy, queued, unknown]}, function: *text, text: *text, share: *measure}
    Report:
      type: object
      required: [from_ms, to_ms, by, price, rows, omitted, total, unheld]
      properties:
        from_ms: *start
        to_ms: *number
        by: *texts
        price: *measure
        rows: {type: array, items: {$ref: "#/components/schemas/Account"}}
        omitted: *more
        total: {$ref: "#/components/schemas/Account"}
        unheld: {type: object, properties: {hours: *measure, energy_kwh: *measure, cost: *measure}}
        warning: *text
    Upload:
      type: object
      required: [stored, from_ms, to_ms, types, losses]
      properties:
        stored: {type: boolean}
        from_ms: *number
        to_ms: *number
        types: {type: array, items: {type: object, required: [name, unit, total], properties: {name: *text, unit: *text, total: *number}}}
        losses: *losses
    Agent:
      type: object
      required: [id]
      properties:
        id: *text
        node: *text
        version: *text
        scope: *text
        started_ms: *number
        batches_accepted: *number
        batches_spooled: *number
        losses: *losses
        problems: *texts
        processes:
          type: array
          maxItems: 32
          items: {type: object, properties: {pid: *number, name: *text, runtime: *text, stacks: *number, whole_stacks: *number}}
        processes_omitted: *number
        stopped: {type: boolean, writeOnly: true}
        state: {enum: [stopped, silent, troubled, starting, ok], readOnly: true}
        last_contact_ms: {type: integer, readOnly: true}
        address: {type: string, readOnly: true}
    Quality: {enum: [none, names, lines]}
    Symbols:
      type: object
      required: [build_id, quality, size_bytes, used_ms]
      properties: {build_id: *text, quality: &quality {$ref: "#/components/schemas/Quality"}, size_bytes: *number, used_ms: *number}
    Offer:
      type: object
      required: [state]
      properties: {state: {enum: [unwanted, wanted, busy, indexing, refused]}, quality: *quality, received_bytes: *number, problem: *text}
    Token:
      type: object
      required: [id, project, scope, name, created_ms, expires_ms]
      properties:
        id: *text
        project: *text
        scope: {enum: [participant, read, write, admin]}
        name: *text
        created_ms: *number
        expires_ms: *number_or_null
        token: *text
    Capture:
      type: object
      required: [id, title, where, kind, state, created_ms, windows, end_ms, ended_by]
      properties:
        manifest_version: {const: 1}
        id: *text
        project: *text
        title: *text
        where: *text
        kind: {enum: [live, session, recorder, unasked]}
        pc_sampling: {const: true}
        state: {enum: [waiting, recording, collecting, storing, stored]}
        now_ms: *number
        created_ms: *number
        windows:
          type: array
          items: {type: object, required: [start_ms, stop_ms], properties: {start_ms: *number, stop_ms: *number}}
        timeout_ms: *number
        end_ms: *number
        ended_by: {enum: [duration, request, deadline], description: "While it is open, what will end it"}
        closed_ms: {type: integer, description: Once its files are final}
        size_bytes: *number
        file_count: *number
        failure_count: *number
        unanswered: {type: integer, description: Participants that were told and never reported}
        limit: {type: string, description: The limit that cut it short}
        storage_error: {type: string, description: Why it is not stored yet}
        participants:
          type: array
          items:
            type: object
            required: [id, node, kind, address, done]
            properties:
              id: *text
              node: *text
              kind: *text
              address: *text
              done: {type: boolean}
              clock_offset_ns: {type: integer, description: What it added to its times}
              clock_uncertainty_ns: *number
        processes:
          type: array
          items:
            type: object
            required: [participant, node, labels, state, reason, size_bytes]
            properties:
              participant: *text
              node: *text
              labels: &pairs {type: object, additionalProperties: *text}
              state: {enum: [recording, done, exited, failed, lost]}
              reason: *text
              file: *text
              size_bytes: *number
              sha256: *text
        others: {type: array, description: Some processes that did not match, items: *pairs}
    Pauses:
      type: object
      required: [pauses, participants, up_to_date, paused_processes]
      properties:
        pauses:
          type: array
          items:
            type: object
            required: [where, paused, created_ms]
            properties: {where: *text, paused: {type: boolean}, created_ms: *number}
        participants: {type: integer, description: Those that asked for orders in the last minute}
        up_to_date: {type: integer, description: Those of them that have the present ones}
        paused_processes: *number
