openapi: 3.0.3
info:
  title: tierq native API
  version: "1"
  description: >-
    A reply of success follows the fsync that covers it. An empty request body means {}.
    Unknown fields and query parameters are errors. Seconds may be fractional, and are kept
    to the millisecond. A request or reply is at most 16 MiB. x-scope is the access that an
    operation needs. Send, publish, receive, ack, nack, release and extend also take and give
    application/msgpack, by Content-Type and Accept. Its maps have the same names,
    but body and value hold bytes in place of body_base64 and value_base64, and times are
    MessagePack timestamps.
  license: {name: MIT}
servers:
  - url: /
security: [{token: []}, {}]
paths:
  /healthz:
    get:
      operationId: alive
      security: []
      summary: Check that the process is alive
      responses:
        "200":
          description: Alive.
          content: {application/json: {schema: {$ref: "#/components/schemas/Alive"}}}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      operationId: ready
      security: []
      summary: Check that requests can be served
      responses:
        "200":
          description: Ready.
          content: {application/json: {schema: {$ref: "#/components/schemas/Alive"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/health:
    get:
      operationId: getHealth
      summary: Get the server's problems, each with its cause and what to do
      description: A key learns only how its own work is affected. The request counts towards no quota.
      x-scope: any
      responses:
        "200":
          description: The account, whatever its status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Get this document
      responses:
        "200":
          description: This document.
          content: {application/yaml: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues:
    get:
      operationId: listQueues
      summary: List queues by name, with their stats
      x-scope: metrics
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: cursor, in: query, description: From the previous page., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    put:
      operationId: putQueue
      summary: Create a queue, or change the settings given
      x-scope: admin
      parameters: [{$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/IfNoneMatch"}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getQueue
      summary: Get a queue's settings and stats
      x-scope: metrics
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteQueue
      summary: Delete a queue and its messages
      x-scope: admin
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/stats:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    get:
      operationId: getStats
      summary: Count a queue's messages by state and by tier
      x-scope: metrics
      responses:
        "200":
          description: Exact counts.
          content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/purge:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: purge
      summary: Remove all of a queue's messages
      x-scope: admin
      responses:
        "200":
          description: Purged.
          content: {application/json: {schema: {$ref: "#/components/schemas/PurgeReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/pause:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: pause
      summary: Stop deliveries; sends go on
      x-scope: admin
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/resume:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: resume
      summary: Start deliveries again
      x-scope: admin
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/moves:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: move
      summary: Move messages to a colder tier now
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MoveRequest"}}}
      responses:
        "200":
          description: Everything sent before the call is at least that cold.
          content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/redrives:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: redrive
      summary: Start moving dead letters out of this queue
      x-scope: admin
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RedriveRequest"}}}
      responses:
        "202":
          description: The job has started.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/erasures:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: erase
      summary: End messages, and start removing their bytes from every store
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EraseRequest"}}}
      responses:
        "202":
          description: The job has started. It cannot be cancelled.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/deletions:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: deleteSelected
      summary: Start deleting the selected messages
      x-scope: admin
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DeletionRequest"}}}
      responses:
        "202":
          description: The job has started.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/counts:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: count
      summary: Count the selected messages, a bounded part at a time
      x-scope: read
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/CountRequest"}}}
      responses:
        "200":
          description: One part of the count.
          content: {application/json: {schema: {$ref: "#/components/schemas/CountReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/groups:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    get:
      operationId: listGroups
      summary: List the groups with the most unfinished messages
      x-scope: read
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 20}}
      responses:
        "200":
          description: The groups, deepest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/GroupList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/groups/pause:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: pauseGroup
      summary: Stop one group's deliveries
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/GroupRequest"}}}
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/groups/resume:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: resumeGroup
      summary: Deliver one group again
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/GroupRequest"}}}
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/groups/purge:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: purgeGroup
      summary: Start deleting one group's unfinished messages
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PurgeGroupRequest"}}}
      responses:
        "202":
          description: The job has started.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/resume:
    post:
      operationId: resumeAll
      summary: Resume every queue of the tenant or, for the operator who names no tenant, of all tenants
      x-scope: admin
      responses:
        "200":
          description: How many were paused.
          content: {application/json: {schema: {$ref: "#/components/schemas/ResumeReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/replays:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: replay
      summary: Start copying live and acknowledged messages into a queue
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}}
      responses:
        "200":
          description: The outcome of a dry run.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReplayCount"}}}
        "202":
          description: The job has started.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/export:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    get:
      operationId: export
      summary: Stream live and acknowledged messages from every tier, oldest first
      x-scope: read
      parameters:
        - {$ref: "#/components/parameters/From"}
        - {$ref: "#/components/parameters/To"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/State"}
        - {$ref: "#/components/parameters/Contains"}
        - {$ref: "#/components/parameters/WithAttribute"}
        - {$ref: "#/components/parameters/WithID"}
        - {$ref: "#/components/parameters/Through"}
      responses:
        "200":
          description: >-
            JSON Lines in the archive's format. If the export fails after it has begun, its last
            line is a Problem and the connection is closed before the reply ends.
          content: {application/x-ndjson: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/messages:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    get:
      operationId: browse
      summary: List live and acknowledged messages from every tier, changing nothing
      x-scope: read
      parameters:
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest], default: newest}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: cursor, in: query, description: From the previous page of the same queue and order., schema: {type: string}}
        - {$ref: "#/components/parameters/From"}
        - {$ref: "#/components/parameters/To"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/State"}
        - {$ref: "#/components/parameters/Contains"}
        - {$ref: "#/components/parameters/WithAttribute"}
        - {$ref: "#/components/parameters/WithID"}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/MessagePage"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: send
      summary: Send messages, all or none
      x-scope: send
      parameters:
        - name: Idempotency-Key
          in: header
          description: A send that repeats a key within the queue's dedup window stores nothing, and gets the first one's ids.
          schema: {type: string}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SendRequest"}}}
      responses:
        "200":
          description: The messages are on disk.
          content: {application/json: {schema: {$ref: "#/components/schemas/SendReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/receive:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: receive
      summary: Lease messages, waiting for some if asked
      x-scope: consume
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ReceiveRequest"}}}
      responses:
        "200":
          description: The leased messages, which may be none.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReceiveReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/ack:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: ack
      summary: Finish messages; repeating it is harmless
      x-scope: consume
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AckRequest"}}}
      responses:
        "200":
          description: The receipts that were refused. The others took effect.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptsReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/nack:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: nack
      summary: Give messages back
      x-scope: consume
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NackRequest"}}}
      responses:
        "200":
          description: The receipts that were refused. The others took effect.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptsReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/release:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: release
      summary: Give unhandled messages back, without counting their receive
      description: Each lease has a receipt of its own, so repeating the call is harmless.
      x-scope: consume
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AckRequest"}}}
      responses:
        "200":
          description: The receipts that were refused. The others took effect.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptsReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/extend:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    post:
      operationId: extend
      summary: Set when leases end, counted from now
      x-scope: consume
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ExtendRequest"}}}
      responses:
        "200":
          description: The receipts that were refused. The others took effect.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptsReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/messages/{id}:
    parameters: [{$ref: "#/components/parameters/Queue"}, {$ref: "#/components/parameters/MessageID"}]
    get:
      operationId: getMessage
      summary: Look a message up in any tier, and in whichever queue it has moved to, without leasing it
      x-scope: read
      responses:
        "200":
          description: The message, with its tier and state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteMessage
      summary: Remove a message, whatever its state, from whichever queue it has moved to
      x-scope: admin
      responses:
        "204":
          description: Removed.
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics:
    get:
      operationId: listTopics
      summary: List topics by name, with their counts
      x-scope: metrics
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: cursor, in: query, description: From the previous page., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/TopicList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    put:
      operationId: putTopic
      summary: Create a topic, or change the settings given; those about delivery are refused
      x-scope: admin
      parameters: [{$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/IfNoneMatch"}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}
      responses:
        "200":
          description: The topic.
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getTopic
      summary: Get a topic's settings and counts
      x-scope: metrics
      responses:
        "200":
          description: The topic.
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTopic
      summary: Delete a topic, its messages and its subscriptions
      x-scope: admin
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/stats:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    get:
      operationId: getTopicStats
      summary: Count a topic's messages, and those of each subscription
      x-scope: metrics
      responses:
        "200":
          description: Exact counts.
          content: {application/json: {schema: {$ref: "#/components/schemas/TopicStats"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/messages:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    get:
      operationId: browseTopic
      summary: List live and acknowledged messages from every tier, changing nothing
      x-scope: read
      parameters:
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest], default: newest}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: cursor, in: query, description: From the previous page of the same topic and order., schema: {type: string}}
        - {$ref: "#/components/parameters/From"}
        - {$ref: "#/components/parameters/To"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/State"}
        - {$ref: "#/components/parameters/Contains"}
        - {$ref: "#/components/parameters/WithAttribute"}
        - {$ref: "#/components/parameters/WithID"}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/MessagePage"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: publish
      summary: Publish messages, all or none, to every subscription whose filter they pass
      x-scope: send
      parameters:
        - name: Idempotency-Key
          in: header
          description: A send that repeats a key within the topic's dedup window stores nothing, and gets the first one's ids.
          schema: {type: string}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SendRequest"}}}
      responses:
        "200":
          description: The messages are on disk.
          content: {application/json: {schema: {$ref: "#/components/schemas/SendReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/messages/{id}:
    parameters: [{$ref: "#/components/parameters/Topic"}, {$ref: "#/components/parameters/MessageID"}]
    get:
      operationId: getTopicMessage
      summary: Look a published message up in any tier
      x-scope: read
      responses:
        "200":
          description: The message, with its tier and state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/export:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    get:
      operationId: exportTopic
      summary: Stream live and acknowledged messages from every tier, oldest first
      x-scope: read
      parameters:
        - {$ref: "#/components/parameters/From"}
        - {$ref: "#/components/parameters/To"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/State"}
        - {$ref: "#/components/parameters/Contains"}
        - {$ref: "#/components/parameters/WithAttribute"}
        - {$ref: "#/components/parameters/WithID"}
        - {$ref: "#/components/parameters/Through"}
      responses:
        "200":
          description: >-
            JSON Lines in the archive's format. If the export fails after it has begun, its last
            line is a Problem and the connection is closed before the reply ends.
          content: {application/x-ndjson: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/moves:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    post:
      operationId: moveTopic
      summary: Move messages to a colder tier now
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MoveRequest"}}}
      responses:
        "200":
          description: Everything sent before the call is at least that cold.
          content: {application/json: {schema: {$ref: "#/components/schemas/TopicStats"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/counts:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    post:
      operationId: countTopic
      summary: Count the selected messages, a bounded part at a time
      x-scope: read
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/CountRequest"}}}
      responses:
        "200":
          description: One part of the count.
          content: {application/json: {schema: {$ref: "#/components/schemas/CountReply"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/replays:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    post:
      operationId: replayTopic
      summary: Start copying live and acknowledged messages into a queue
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}}
      responses:
        "200":
          description: The outcome of a dry run.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReplayCount"}}}
        "202":
          description: The job has started.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/erasures:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    post:
      operationId: eraseFromTopic
      summary: End messages, and start removing their bytes from every store
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EraseRequest"}}}
      responses:
        "202":
          description: The job has started. It cannot be cancelled.
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStarted"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/subscriptions:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    get:
      operationId: listSubscriptions
      summary: List the queues that are a topic's subscriptions
      x-scope: metrics
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: cursor, in: query, description: From the previous page., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/subscriptions/{queue}:
    parameters: [{$ref: "#/components/parameters/Topic"}, {$ref: "#/components/parameters/Queue"}]
    put:
      operationId: putSubscription
      summary: Create a queue that the topic feeds, or change the settings given
      x-scope: admin
      parameters: [{$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/IfNoneMatch"}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getSubscription
      summary: Get a subscription's settings and stats
      x-scope: metrics
      responses:
        "200":
          description: The queue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteSubscription
      summary: Delete a subscription
      x-scope: admin
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/schedules:
    parameters: [{$ref: "#/components/parameters/Queue"}]
    get:
      operationId: listSchedules
      summary: List a queue's schedules
      x-scope: read
      responses:
        "200":
          description: All of them, by name.
          content: {application/json: {schema: {$ref: "#/components/schemas/ScheduleList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/{queue}/schedules/{schedule}:
    parameters: [{$ref: "#/components/parameters/Queue"}, {$ref: "#/components/parameters/Schedule"}]
    put:
      operationId: putSchedule
      summary: Create a schedule, or replace the whole of it
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
      responses:
        "200":
          description: The schedule.
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getSchedule
      summary: Get a schedule, with its last and next ticks
      x-scope: read
      responses:
        "200":
          description: The schedule.
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteSchedule
      summary: Delete a schedule; the messages that it has sent stay
      x-scope: admin
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/schedules:
    parameters: [{$ref: "#/components/parameters/Topic"}]
    get:
      operationId: listTopicSchedules
      summary: List a topic's schedules
      x-scope: read
      responses:
        "200":
          description: All of them, by name.
          content: {application/json: {schema: {$ref: "#/components/schemas/ScheduleList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/topics/{topic}/schedules/{schedule}:
    parameters: [{$ref: "#/components/parameters/Topic"}, {$ref: "#/components/parameters/Schedule"}]
    put:
      operationId: putTopicSchedule
      summary: Create a schedule, or replace the whole of it
      x-scope: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
      responses:
        "200":
          description: The schedule.
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getTopicSchedule
      summary: Get a schedule, with its last and next ticks
      x-scope: read
      responses:
        "200":
          description: The schedule.
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTopicSchedule
      summary: Delete a schedule; the messages that it has sent stay
      x-scope: admin
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/definitions:
    get:
      operationId: getDefinitions
      summary: Get the queues, topics, subscriptions and schedules, with the settings that are not the defaults
      x-scope: read
      responses:
        "200":
          description: Definitions that apply with no change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Definitions"}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putDefinitions
      summary: Create and update all that some definitions declare
      description: Nothing changes unless all are valid. A problem's detail has a line for each mistake, which starts with a JSON pointer.
      x-scope: admin
      parameters:
        - {name: dry_run, in: query, description: Only check them and report the changes., schema: {type: boolean}}
        - {name: prune, in: query, description: "Delete what they lack, and reset the settings that they leave out.", schema: {type: boolean}}
        - {name: drop_messages, in: query, description: "Allow deletions, and a shorter retention or history.", schema: {type: boolean}}
        - {name: If-Match, in: header, description: Fail with 412 unless the changes are those of the dry run that had this etag., schema: {type: string}}
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Definitions"}}}
      responses:
        "200":
          description: The changes.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/jobs:
    get:
      operationId: listJobs
      summary: List the latest 1,000 jobs, newest first
      x-scope: read
      responses:
        "200":
          description: The jobs.
          content: {application/json: {schema: {$ref: "#/components/schemas/JobList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/jobs/{id}:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getJob
      summary: Get a job's state and progress
      x-scope: read
      responses:
        "200":
          description: The job.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: cancelJob
      summary: Cancel a job; what it has done stays done
      x-scope: admin
      responses:
        "204":
          description: The job is not running.
        default: {$ref: "#/components/responses/Problem"}
  /v1/overview:
    get:
      operationId: getOverview
      summary: Sum up the caller's queues, and search and sort them
      x-scope: metrics
      parameters:
        - {name: list, in: query, schema: {type: string, default: queues, enum: [queues, topics]}}
        - {name: topic, in: query, description: "In place of list: this topic, with its subscriptions as the queues.", schema: {type: string}}
        - {name: sources_of, in: query, description: "In place of list: the queues and subscriptions that send their dead letters to this queue.", schema: {type: string}}
        - {name: search, in: query, description: "Part of a name, in any letter case.", schema: {type: string}}
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, ready, in_flight, delayed, oldest, bytes, send_rate]}}
        - {name: order, in: query, description: By default names rise and numbers fall., schema: {type: string, enum: [asc, desc]}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: Figures that are at most a second old.
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/series:
    get:
      operationId: getSeries
      summary: Get the figures of the last day
      x-scope: metrics
      parameters:
        - {$ref: "#/components/parameters/SubjectQueue"}
        - {$ref: "#/components/parameters/SubjectTopic"}
        - {$ref: "#/components/parameters/SubjectScope"}
      responses:
        "200":
          description: Points, oldest first. The last is the present.
          content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/archive:
    get:
      operationId: getArchive
      summary: Sum up the cold tier by date
      x-scope: metrics
      parameters:
        - {$ref: "#/components/parameters/SubjectQueue"}
        - {$ref: "#/components/parameters/SubjectTopic"}
        - {$ref: "#/components/parameters/SubjectScope"}
      responses:
        "200":
          description: Days, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Archive"}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Get metrics for Prometheus
      x-scope: metrics
      parameters:
        - name: queue
          in: query
          description: Queues that get series even if they are not among the most backed-up. The operator may write TENANT/NAME.
          schema: {type: array, maxItems: 1000, items: {type: string}}
      responses:
        "200":
          description: All for the operator, and its own queues' for a key.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/whoami:
    get:
      operationId: whoami
      summary: Describe the caller's credential
      x-scope: any
      responses:
        "200":
          description: The caller.
          content: {application/json: {schema: {$ref: "#/components/schemas/Identity"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/keys:
    post:
      operationId: createKey
      summary: Make a key, and its tenant if that is new
      x-scope: admin
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/KeyRequest"}}}
      responses:
        "201":
          description: The key. Its secret is never shown again.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewKey"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listKeys
      summary: List the keys that the caller manages
      x-scope: admin
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
      responses:
        "200":
          description: The keys, without secrets.
          content: {application/json: {schema: {$ref: "#/components/schemas/KeyList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/keys/resume:
    post:
      operationId: resumeKeys
      summary: Let the keys that a restore or a repair suspended work again
      x-scope: operator
      responses:
        "200":
          description: The keys that were suspended.
          content: {application/json: {schema: {$ref: "#/components/schemas/KeyList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/keys/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: revokeKey
      summary: End a key at once
      x-scope: admin
      responses:
        "204":
          description: Revoked.
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants:
    get:
      operationId: listTenants
      summary: List the tenants that the caller manages
      x-scope: admin
      responses:
        "200":
          description: The tenants.
          content: {application/json: {schema: {$ref: "#/components/schemas/TenantList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{tenant}:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string, maxLength: 64}}]
    get:
      operationId: getTenant
      summary: Get a tenant's quota and usage
      x-scope: admin
      responses:
        "200":
          description: The tenant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putTenant
      summary: Create a tenant, or change the account number and quotas given
      x-scope: operator
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TenantRequest"}}}
      responses:
        "200":
          description: The tenant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTenant
      summary: Remove a tenant that has no queues or topics, and revoke its keys
      x-scope: operator
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/backups:
    post:
      operationId: takeBackup
      summary: Stream a backup of every tenant, as "tierq backup" does
      x-scope: operator
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                store: {type: string, description: "If given, the server's store must have this id."}
                have: {type: string, description: "Digests of the files not to send, with spaces between."}
      responses:
        "200":
          description: The stream that docs/internals/formats/backup.md describes.
          content: {multipart/mixed: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/backups/last:
    get:
      operationId: getLastBackup
      summary: Get the instant of the newest finished backup, if there is one
      x-scope: operator
      responses:
        "200":
          description: The instant.
          content: {application/json: {schema: {$ref: "#/components/schemas/LastBackup"}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: confirmBackup
      summary: Record that the backup of an instant is safely stored
      x-scope: operator
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/LastBackup"}}}
      responses:
        "204":
          description: Recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/encryption:
    get:
      operationId: getEncryption
      summary: Describe the keys that encrypt stored data
      x-scope: operator
      responses:
        "200":
          description: The state of the keys.
          content: {application/json: {schema: {$ref: "#/components/schemas/Encryption"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/encryption/rotations:
    post:
      operationId: rotateEncryption
      summary: Add a data key, and encrypt the keyring to the first key in encryption-key, or else to a new master key
      x-scope: operator
      responses:
        "200":
          description: The state of the keys afterwards.
          content: {application/json: {schema: {$ref: "#/components/schemas/Encryption"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/cluster:
    get:
      operationId: getCluster
      summary: Get the nodes, shards and pins; a single node answers 409 here and below
      x-scope: operator
      responses:
        "200":
          description: The cluster as the answering node sees it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/cluster/drains/{node}:
    parameters: [{name: node, in: path, required: true, schema: {type: string}}]
    put:
      operationId: drainNode
      summary: Have a node hand its shards over and take no more, even after a restart
      x-scope: operator
      responses:
        "204":
          description: The drain has begun. It is complete when the node has no shards.
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: undrainNode
      summary: Let a drained node take shards again
      x-scope: operator
      responses:
        "204":
          description: The node is not drained.
        default: {$ref: "#/components/responses/Problem"}
  /v1/cluster/nodes/{node}:
    parameters: [{name: node, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: removeNode
      summary: Remove a stopped node whose data folder has been wiped, so that it is not listed and erasures do not need it
      x-scope: operator
      responses:
        "204":
          description: The cluster no longer knows the node.
        default: {$ref: "#/components/responses/Problem"}
  /v1/cluster/shards/{shard}/check:
    parameters: [{name: shard, in: path, required: true, schema: {type: string}}]
    post:
      operationId: checkShard
      summary: Read and verify all that the bucket has of a shard, as "tierq cluster check" does
      x-scope: operator
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                mend: {type: boolean, description: "First have the owner replace what is damaged in the bucket, where its disk has a sound copy."}
      responses:
        "200":
          description: The check has finished. The shard is sound if there are no findings.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [shard, messages, bytes, findings]
                properties:
                  shard: {type: string}
                  messages: {type: integer, description: Live or in history.}
                  bytes: {type: integer, description: Verified.}
                  findings:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [kind, messages, text]
                      properties:
                        kind: {type: string, description: "As in docs/production/repair.md."}
                        files: {type: array, items: {type: string}}
                        messages: {type: integer, description: How many cannot be read.}
                        text: {type: string, description: "The cause, the files and the ids of those messages."}
        default: {$ref: "#/components/responses/Problem"}
  /v1/cluster/pins:
    post:
      operationId: setPin
      summary: Keep a tenant or a queue on a node, or end that
      x-scope: operator
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PinRequest"}}}
      responses:
        "204":
          description: Recorded. Shards move afterwards.
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A key's token or the operator's. The operator may add a Tierq-Tenant header."}
  parameters:
    Queue:
      name: queue
      in: path
      required: true
      description: Letters, digits, _ and -, with dots between them.
      schema: {type: string, minLength: 1, maxLength: 80}
    Topic:
      name: topic
      in: path
      required: true
      description: Letters, digits, _ and -, with dots between them.
      schema: {type: string, minLength: 1, maxLength: 256}
    IfMatch: {name: If-Match, in: header, description: "Fail with 412 unless the settings still have this etag.", schema: {type: string}}
    IfNoneMatch: {name: If-None-Match, in: header, description: "With *, fail with 412 if the name is taken.", schema: {type: string}}
    Schedule: {name: schedule, in: path, required: true, description: Named as a queue is., schema: {type: string, minLength: 1, maxLength: 80}}
    MessageID: {name: id, in: path, required: true, schema: {type: string, format: uuid}}
    From: {name: from, in: query, description: Sent at or after this., schema: {$ref: "#/components/schemas/TimeBound"}}
    To: {name: to, in: query, description: Sent before this., schema: {$ref: "#/components/schemas/TimeBound"}}
    Group: {name: group, in: query, schema: {type: string}}
    State: {name: state, in: query, schema: {$ref: "#/components/schemas/MessageState"}}
    Through: {name: through, in: query, schema: {$ref: "#/components/schemas/Through"}}
    Contains: {name: contains, in: query, description: "Text in the body, compared byte for byte.", schema: {type: string, maxLength: 1024}}
    WithAttribute: {name: attribute, in: query, description: "NAME:VALUE. A message must have them all.", schema: {type: array, maxItems: 10, items: {type: string}}}
    WithID: {name: id, in: query, description: A message must have or have had one of them., schema: {type: array, maxItems: 1000, items: {type: string, format: uuid}}}
    SubjectQueue: {name: queue, in: query, description: One queue in place of all the caller's., schema: {type: string}}
    SubjectTopic: {name: topic, in: query, description: Only this topic., schema: {type: string}}
    SubjectScope: {name: scope, in: query, description: Only the operator may ask for server., schema: {type: string, default: tenant, enum: [tenant, server]}}
    JobID: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Problem:
      description: An RFC 9457 problem document.
      headers:
        Retry-After: {description: "Seconds to wait, on 429 and 503.", schema: {type: integer}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Encryption:
      type: object
      additionalProperties: false
      required: [everywhere, data_keys, needs_rotation]
      properties:
        everywhere: {type: boolean, description: The setting encrypt is on.}
        data_keys: {type: integer, description: Zero until something asks for encryption.}
        master_key: {type: string, enum: [supplied, generated]}
        needs_rotation: {type: boolean, description: The first key in encryption-key is not yet the master key.}
    LastBackup:
      type: object
      additionalProperties: false
      properties:
        at: {type: string, format: date-time}
    Time: {type: string, format: date-time}
    Receipts: {type: array, maxItems: 1000, items: {type: string, maxLength: 1024}}
    Attributes:
      type: object
      additionalProperties:
        oneOf: [{type: string}, {$ref: "#/components/schemas/TypedValue"}]
    TypedValue:
      description: Has either value or value_base64.
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: {type: string, description: "String, Number or Binary, with an optional .label."}
        value: {type: string}
        value_base64: {type: string, format: byte}
    Problem:
      type: object
      additionalProperties: false
      required: [title, status, detail, code]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        quota: {type: string, enum: [tenant_requests], description: Present if the tenant is over its quota of requests a second.}
        code: {type: string, enum: [invalid_request, unauthenticated, unknown_key, expired_key, local_only, forbidden, tls_required, key_not_found, tenant_not_found, not_found, queue_not_found, topic_not_found, schedule_not_found, message_not_found, job_not_found, method_not_allowed, request_timeout, unsupported_encoding, conflict, precondition_failed, too_large, in_flight_limit, over_quota, internal, damaged, overloaded, disk_full, unavailable, unknown_outcome]}
    Health:
      type: object
      additionalProperties: false
      required: [status, problems]
      properties:
        status: {type: string, enum: [ok, degraded, down]}
        problems: {type: array, items: {$ref: "#/components/schemas/HealthProblem"}, description: The gravest first.}
    HealthProblem:
      type: object
      additionalProperties: false
      required: [code, severity, cause, action, since]
      properties:
        code: {type: string, description: Later releases may add codes.}
        severity: {type: string, enum: [critical, warning]}
        cause: {type: string}
        action: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    Alive:
      type: object
      additionalProperties: false
      required: [status]
      properties:
        status: {type: string, enum: [ok]}
    Settings:
      description: What is left out stays as it is. A request may have the fields that only a reply sets, so a reply can be sent back.
      type: object
      additionalProperties: false
      properties:
        fifo: {type: boolean, description: Keep order within each group. Fixed at creation; a name that ends in .fifo implies it.}
        partitions:
          type: integer
          minimum: 1
          maximum: 64
          description: How many shards of a cluster share the queue. Fixed at creation. A single node stores it and keeps the queue whole.
        visibility_seconds: {type: number, minimum: 0, maximum: 604800, description: How long a lease lasts.}
        retention_seconds: {type: number, minimum: 0, description: Age at which a message is dropped; 0 keeps it until it is acknowledged.}
        history_seconds: {type: number, minimum: 0, description: Age until which acknowledged messages are kept.}
        delay_seconds: {type: number, minimum: 0, maximum: 31622400, description: For messages that give no delay.}
        wait_seconds: {type: number, minimum: 0, maximum: 60, description: For receives that give no wait.}
        dedup_window_seconds: {type: number, minimum: 1, maximum: 604800}
        content_dedup: {type: boolean, description: A message without a dedup_id is deduplicated by its body.}
        require_tls: {type: boolean, description: "Refuse requests that come without TLS, unless from loopback or a trusted proxy. A topic's also covers its subscriptions."}
        dedup_per_group: {type: boolean, description: Each group has its own dedup ids. Always true in a FIFO queue of several partitions.}
        max_message_bytes: {type: integer, minimum: 1, maximum: 1048576}
        encrypted: {type: boolean, description: 'Messages are encrypted in every tier. Turning it on starts a job that converts those already stored. A subscription has no such setting, and follows its topic.'}
        group_max_in_flight: {type: integer, minimum: 0, description: For standard queues; 0 is no cap.}
        paused: {type: boolean}
        paused_groups: {type: array, maxItems: 1000, items: {type: string}, description: "Replaces them all. A reply leaves out an empty list."}
        backoff: {$ref: "#/components/schemas/Backoff"}
        dead_letter: {$ref: "#/components/schemas/DeadLetter"}
        tiers: {$ref: "#/components/schemas/TierPolicy"}
        quota: {$ref: "#/components/schemas/QueueQuota"}
        tags: {type: object, maxProperties: 50, additionalProperties: {type: string}, description: Replaces all tags.}
        topic: {type: string, description: "Of a subscription, like the next three. Fixed at creation."}
        filter: {type: object, nullable: true, description: "An SNS filter policy, for later publishes. {} or null passes every message."}
        filter_scope: {type: string, enum: [attributes, body]}
        start: {type: string, description: "now, oldest or a time. Fixed at creation."}
        name: {type: string, description: Must be the name in the path.}
        created_at: {description: Ignored.}
        modified_at: {description: Ignored.}
        stats: {description: Ignored.}
        etag: {description: Ignored. The header If-Match makes a change conditional.}
        placement: {description: Ignored.}
    Backoff:
      description: The wait before each retry, which jitter lengthens by up to a quarter. null removes it.
      type: object
      nullable: true
      additionalProperties: false
      required: [initial_seconds]
      properties:
        initial_seconds: {type: number, minimum: 0, exclusiveMinimum: true}
        max_seconds: {type: number, minimum: 0, description: A year if left out.}
        factor: {type: number, minimum: 1, maximum: 100, description: 2 if left out.}
    DeadLetter:
      description: Where a message goes once it has used its receives. null removes it.
      type: object
      nullable: true
      additionalProperties: false
      required: [queue, max_receives]
      properties:
        queue: {type: string, description: "Must exist, and have the same fifo."}
        max_receives: {type: integer, minimum: 1, maximum: 1000}
    TierPolicy:
      description: When messages leave each tier. Zero or an empty string takes the server's value.
      type: object
      additionalProperties: false
      properties:
        hot_seconds: {type: number, minimum: 0}
        hot_bytes: {type: integer, format: int64, minimum: 0}
        warm_seconds: {type: number, minimum: 0}
        warm_bytes: {type: integer, format: int64, minimum: 0}
        archive_schedule: {type: string, description: "A cron spec, in UTC."}
    Queue:
      type: object
      additionalProperties: false
      required: [name, fifo, partitions, visibility_seconds, retention_seconds, history_seconds, delay_seconds, wait_seconds, dedup_window_seconds, content_dedup, dedup_per_group, max_message_bytes, group_max_in_flight, paused, backoff, dead_letter, tiers, quota, tags, created_at, modified_at, stats]
      properties:
        name: {type: string}
        fifo: {$ref: "#/components/schemas/Settings/properties/fifo"}
        partitions: {$ref: "#/components/schemas/Settings/properties/partitions"}
        visibility_seconds: {$ref: "#/components/schemas/Settings/properties/visibility_seconds"}
        retention_seconds: {$ref: "#/components/schemas/Settings/properties/retention_seconds"}
        history_seconds: {$ref: "#/components/schemas/Settings/properties/history_seconds"}
        delay_seconds: {$ref: "#/components/schemas/Settings/properties/delay_seconds"}
        wait_seconds: {$ref: "#/components/schemas/Settings/properties/wait_seconds"}
        dedup_window_seconds: {$ref: "#/components/schemas/Settings/properties/dedup_window_seconds"}
        content_dedup: {$ref: "#/components/schemas/Settings/properties/content_dedup"}
        require_tls: {$ref: "#/components/schemas/Settings/properties/require_tls"}
        dedup_per_group: {$ref: "#/components/schemas/Settings/properties/dedup_per_group"}
        max_message_bytes: {$ref: "#/components/schemas/Settings/properties/max_message_bytes"}
        encrypted: {$ref: "#/components/schemas/Settings/properties/encrypted"}
        group_max_in_flight: {$ref: "#/components/schemas/Settings/properties/group_max_in_flight"}
        paused: {$ref: "#/components/schemas/Settings/properties/paused"}
        paused_groups: {$ref: "#/components/schemas/Settings/properties/paused_groups"}
        backoff: {$ref: "#/components/schemas/Backoff"}
        dead_letter: {$ref: "#/components/schemas/DeadLetter"}
        tiers: {$ref: "#/components/schemas/TierPolicy"}
        quota: {$ref: "#/components/schemas/QueueQuota"}
        tags: {$ref: "#/components/schemas/Settings/properties/tags"}
        topic: {$ref: "#/components/schemas/Settings/properties/topic"}
        filter: {$ref: "#/components/schemas/Settings/properties/filter"}
        filter_scope: {$ref: "#/components/schemas/Settings/properties/filter_scope"}
        start: {$ref: "#/components/schemas/Settings/properties/start"}
        created_at: {$ref: "#/components/schemas/Time"}
        modified_at: {$ref: "#/components/schemas/Time"}
        stats: {$ref: "#/components/schemas/Stats"}
        etag: {type: string, description: "Names these settings, for If-Match. It is also the header ETag. A list leaves it out."}
        placement:
          type: array
          items: {$ref: "#/components/schemas/Partition"}
          description: Where each partition is. Only for the operator of a cluster, and not in a list of queues.
    QueueList:
      type: object
      additionalProperties: false
      required: [queues]
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        cursor: {type: string, description: Absent on the last page.}
    Topic:
      type: object
      additionalProperties: false
      required: [name, fifo, partitions, retention_seconds, history_seconds, delay_seconds, dedup_window_seconds, content_dedup, dedup_per_group, max_message_bytes, tiers, quota, tags, created_at, modified_at, stats]
      properties:
        name: {type: string}
        fifo: {$ref: "#/components/schemas/Settings/properties/fifo"}
        partitions: {$ref: "#/components/schemas/Settings/properties/partitions"}
        retention_seconds: {$ref: "#/components/schemas/Settings/properties/retention_seconds"}
        history_seconds: {$ref: "#/components/schemas/Settings/properties/history_seconds"}
        delay_seconds: {$ref: "#/components/schemas/Settings/properties/delay_seconds"}
        dedup_window_seconds: {$ref: "#/components/schemas/Settings/properties/dedup_window_seconds"}
        content_dedup: {$ref: "#/components/schemas/Settings/properties/content_dedup"}
        require_tls: {$ref: "#/components/schemas/Settings/properties/require_tls"}
        dedup_per_group: {$ref: "#/components/schemas/Settings/properties/dedup_per_group"}
        max_message_bytes: {$ref: "#/components/schemas/Settings/properties/max_message_bytes"}
        encrypted: {$ref: "#/components/schemas/Settings/properties/encrypted"}
        tiers: {$ref: "#/components/schemas/TierPolicy"}
        quota: {$ref: "#/components/schemas/QueueQuota"}
        tags: {$ref: "#/components/schemas/Settings/properties/tags"}
        created_at: {$ref: "#/components/schemas/Time"}
        modified_at: {$ref: "#/components/schemas/Time"}
        stats: {$ref: "#/components/schemas/TopicStats"}
        etag: {type: string, description: "Names these settings, for If-Match. It is also the header ETag. A list leaves it out."}
        placement:
          type: array
          items: {$ref: "#/components/schemas/Partition"}
          description: Where each partition is. Only for the operator of a cluster, and not in a list of topics.
    TopicList:
      type: object
      additionalProperties: false
      required: [topics]
      properties:
        topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}
        cursor: {type: string, description: Absent on the last page.}
    SubscriptionList:
      type: object
      additionalProperties: false
      required: [subscriptions]
      properties:
        subscriptions: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        cursor: {type: string, description: Absent on the last page.}
    TopicStats:
      type: object
      additionalProperties: false
      required: [published, dropped, unfinished, damaged, history, tiers, subscription_count]
      properties:
        published: {type: integer, format: int64, minimum: 0}
        dropped: {type: integer, format: int64, minimum: 0, description: "Taken by no subscription, and kept in no history."}
        unfinished: {type: integer, format: int64, minimum: 0, description: "Some subscription has yet to finish with them."}
        damaged: {type: integer, format: int64, minimum: 0}
        history: {type: integer, format: int64, minimum: 0}
        tiers: {$ref: "#/components/schemas/Tiers"}
        subscription_count: {type: integer, format: int64, minimum: 0}
        subscriptions:
          type: array
          items: {$ref: "#/components/schemas/SubscriptionStats"}
          description: Those whose queue the key may see. Only in the replies of stats and moves.
    SubscriptionStats:
      type: object
      additionalProperties: false
      required: [name, ready, in_flight, delayed, oldest_ready_seconds, unfiltered]
      properties:
        name: {type: string}
        ready: {type: integer, format: int64, minimum: 0}
        in_flight: {type: integer, format: int64, minimum: 0}
        delayed: {type: integer, format: int64, minimum: 0}
        oldest_ready_seconds: {type: number, minimum: 0}
        unfiltered: {$ref: "#/components/schemas/Stats/properties/unfiltered"}
        dead_letter_missing: {$ref: "#/components/schemas/Stats/properties/dead_letter_missing"}
        forward: {$ref: "#/components/schemas/Forward"}
    Forward:
      description: The deliveries of an SNS subscription into its queue.
      type: object
      additionalProperties: false
      required: [queue, dropped, dead_lettered]
      properties:
        queue: {type: string}
        dropped: {type: integer, format: int64, minimum: 0, description: "Never delivered, and not dead letters either."}
        dead_lettered: {type: integer, format: int64, minimum: 0}
    Stats:
      type: object
      additionalProperties: false
      required: [ready, in_flight, delayed, damaged, history, oldest_ready_seconds, totals, tiers]
      properties:
        ready: {type: integer, format: int64, minimum: 0, description: Includes messages behind a locked group.}
        in_flight: {type: integer, format: int64, minimum: 0}
        delayed: {type: integer, format: int64, minimum: 0}
        damaged: {type: integer, format: int64, minimum: 0}
        history: {type: integer, format: int64, minimum: 0}
        unfiltered: {type: integer, format: int64, minimum: 0, description: "Older than a subscription, and yet to be read by its filter."}
        by_priority: {$ref: "#/components/schemas/PriorityDepths"}
        dead_letter_missing: {type: boolean, description: Present and true if the dead-letter queue that the settings name is gone.}
        oldest_ready_seconds: {type: number, minimum: 0}
        totals: {$ref: "#/components/schemas/Totals"}
        tiers: {$ref: "#/components/schemas/Tiers"}
    PriorityDepths:
      description: Live messages by priority. Left out unless one has a priority above 0.
      type: object
      additionalProperties: {type: integer, format: int64, minimum: 1}
    Totals:
      type: object
      additionalProperties: false
      required: [sent, received, acknowledged, expired, dead_lettered]
      properties:
        sent: {type: integer, format: int64, minimum: 0}
        received: {type: integer, format: int64, minimum: 0}
        acknowledged: {type: integer, format: int64, minimum: 0}
        expired: {type: integer, format: int64, minimum: 0}
        dead_lettered: {type: integer, format: int64, minimum: 0}
    Tiers:
      type: object
      additionalProperties: false
      required: [hot, warm, cold]
      properties:
        hot: {$ref: "#/components/schemas/TierStats"}
        warm: {$ref: "#/components/schemas/TierStats"}
        cold: {$ref: "#/components/schemas/TierStats"}
    TierStats:
      type: object
      additionalProperties: false
      required: [messages, bytes]
      properties:
        messages: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
    Figures:
      type: object
      required: [queues, ready, in_flight, delayed, damaged, history, oldest_ready_seconds, send_rate, ack_rate, tiers]
      properties:
        topics: {type: integer, format: int64, minimum: 0}
        queues: {type: integer, format: int64, minimum: 0}
        ready: {type: integer, format: int64, minimum: 0}
        in_flight: {type: integer, format: int64, minimum: 0}
        delayed: {type: integer, format: int64, minimum: 0}
        damaged: {type: integer, format: int64, minimum: 0}
        history: {type: integer, format: int64, minimum: 0}
        oldest_ready_seconds: {type: number, minimum: 0}
        send_rate: {type: number, minimum: 0, description: "Messages a second."}
        ack_rate: {type: number, minimum: 0}
        tiers: {$ref: "#/components/schemas/Tiers"}
    QueueFigures:
      allOf:
        - {$ref: "#/components/schemas/Figures"}
        - type: object
          required: [name, fifo, paused, is_dead_letter]
          properties:
            name: {type: string}
            fifo: {type: boolean}
            paused: {type: boolean}
            stale: {type: boolean, description: "In a cluster, a partition did not report: its share of the figures is old, or missing."}
            dead_letter_queue: {type: string}
            dead_letter_missing: {$ref: "#/components/schemas/Stats/properties/dead_letter_missing"}
            is_dead_letter: {type: boolean, description: "Another queue sends its dead letters here."}
            subscription: {$ref: "#/components/schemas/SubscriptionFigures"}
            by_priority: {$ref: "#/components/schemas/PriorityDepths"}
    SubscriptionFigures:
      type: object
      additionalProperties: false
      required: [topic, lag, held_bytes, forgotten]
      properties:
        topic: {type: string}
        filter: {type: string, description: "The text of the policy, cut to 500 bytes."}
        lag: {type: integer, format: int64, minimum: 0, description: Messages that it has yet to finish with.}
        held_bytes: {type: integer, format: int64, minimum: 0, description: About how many of the topic's bytes those take.}
        forgotten: {type: boolean, description: Its messages have had no consumer for a day.}
        forwards_to: {type: string, description: The queue of an SNS subscription.}
        undelivered: {type: integer, format: int64, minimum: 0, description: Given up by an SNS subscription since the server started.}
    TopicFigures:
      allOf:
        - {$ref: "#/components/schemas/Figures"}
        - type: object
          required: [name, fifo, subscriptions, drop_rate]
          properties:
            name: {type: string}
            fifo: {type: boolean}
            stale: {type: boolean}
            subscriptions: {type: integer, minimum: 0}
            drop_rate: {type: number, minimum: 0, description: Messages a second that no subscription takes and no history keeps.}
            holder: {$ref: "#/components/schemas/QueueFigures"}
    TenantFigures:
      allOf:
        - {$ref: "#/components/schemas/Figures"}
        - type: object
          required: [name]
          properties:
            name: {type: string}
    Point:
      allOf:
        - {$ref: "#/components/schemas/Figures"}
        - type: object
          required: [at]
          properties:
            at: {$ref: "#/components/schemas/Time"}
    Overview:
      type: object
      additionalProperties: false
      required: [totals, matched, queues]
      properties:
        totals: {$ref: "#/components/schemas/Figures"}
        matched: {type: integer, format: int64, minimum: 0, description: "By the search, on all pages."}
        queues: {type: array, items: {$ref: "#/components/schemas/QueueFigures"}}
        topics: {type: array, items: {$ref: "#/components/schemas/TopicFigures"}}
        forgotten: {type: array, items: {$ref: "#/components/schemas/QueueFigures"}, description: The three that hold the most bytes.}
        tenants: {type: array, items: {$ref: "#/components/schemas/TenantFigures"}, description: "Like server, only for the operator."}
        server: {$ref: "#/components/schemas/ServerFigures"}
    ServerFigures:
      type: object
      additionalProperties: false
      required: [totals, version, started_at, disk, hot_used_bytes, hot_budget_bytes, scrub, mover]
      properties:
        totals: {$ref: "#/components/schemas/Figures"}
        node: {type: string, description: "In a cluster, the answering node. All but the totals are its own."}
        version: {type: string}
        started_at: {$ref: "#/components/schemas/Time"}
        disk: {$ref: "#/components/schemas/DiskFigures"}
        hot_used_bytes: {type: integer, format: int64, minimum: 0}
        hot_budget_bytes: {type: integer, format: int64, minimum: 0}
        last_backup_at: {$ref: "#/components/schemas/Time"}
        scrub: {$ref: "#/components/schemas/ScrubFigures"}
        mover: {$ref: "#/components/schemas/MoverFigures"}
    DiskFigures:
      type: object
      additionalProperties: false
      required: [free_bytes, total_bytes, reserve_bytes, refusing]
      properties:
        free_bytes: {type: integer, format: int64, minimum: 0, description: "On the file system that is closest to its reserve."}
        total_bytes: {type: integer, format: int64, minimum: 0}
        reserve_bytes: {type: integer, format: int64, minimum: 0}
        refusing: {type: boolean, description: "Sends are refused for lack of disk."}
    ScrubFigures:
      type: object
      additionalProperties: false
      required: [enabled, running, bytes, total_bytes, damaged_ranges]
      properties:
        enabled: {type: boolean}
        running: {type: boolean}
        due_at: {$ref: "#/components/schemas/Time"}
        finished_at: {$ref: "#/components/schemas/Time"}
        bytes: {type: integer, format: int64, minimum: 0, description: "Verified in this pass or the last."}
        total_bytes: {type: integer, format: int64, minimum: 0}
        damaged_ranges: {type: integer, format: int64, minimum: 0}
    MoverFigures:
      type: object
      additionalProperties: false
      required: [lag_seconds, busy, recent]
      properties:
        lag_seconds: {type: number, minimum: 0, description: "How long the most overdue move has been due."}
        next_archive_at: {$ref: "#/components/schemas/Time"}
        last_archive: {$ref: "#/components/schemas/ArchiveRun"}
        busy: {type: array, items: {type: string}}
        recent: {type: array, items: {$ref: "#/components/schemas/Move"}, description: "Newest first."}
    ArchiveRun:
      description: Moves to the cold tier that followed each other within a minute. The last run is kept across restarts.
      type: object
      additionalProperties: false
      required: [at, messages, bytes]
      properties:
        at: {$ref: "#/components/schemas/Time"}
        messages: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
        error: {type: string, description: Why the last of them failed.}
    Move:
      type: object
      additionalProperties: false
      required: [at, kind, messages, bytes, seconds]
      properties:
        at: {$ref: "#/components/schemas/Time"}
        kind: {type: string, enum: [demote, recompress, archive, merge, rewrite-block, rewrite-segment, reclaim]}
        tenant: {type: string}
        queue: {type: string, description: "Left out if the move served several."}
        topic: {type: string, description: In place of queue.}
        messages: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
        seconds: {type: number, minimum: 0}
        error: {type: string}
    Series:
      type: object
      additionalProperties: false
      required: [points]
      properties:
        points: {type: array, items: {$ref: "#/components/schemas/Point"}}
    Archive:
      type: object
      additionalProperties: false
      required: [days]
      properties:
        days: {type: array, items: {$ref: "#/components/schemas/ArchiveDay"}}
    ArchiveDay:
      type: object
      additionalProperties: false
      required: [date, segments, messages, bytes]
      properties:
        date: {type: string, format: date}
        segments: {type: integer, format: int64, minimum: 0}
        messages: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
    PurgeReply:
      type: object
      additionalProperties: false
      required: [purged]
      properties:
        purged: {type: integer, format: int64, minimum: 0}
    MoveRequest:
      type: object
      additionalProperties: false
      required: [to]
      properties:
        to: {type: string, enum: [warm, cold]}
    SendRequest:
      type: object
      additionalProperties: false
      required: [messages]
      properties:
        messages: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/Outgoing"}}
    Outgoing:
      description: Has either body or body_base64. Body and attributes together are at most 1 MiB.
      type: object
      additionalProperties: false
      properties:
        body: {type: string}
        body_base64: {type: string, format: byte}
        attributes: {$ref: "#/components/schemas/Attributes"}
        group: {type: string}
        dedup_id: {type: string}
        delay_seconds: {type: number, minimum: 0, maximum: 31622400, description: The queue's if left out.}
        ttl_seconds: {type: number, minimum: 0, description: Counted from the send; 0 is none.}
        deliver_at: {type: string, description: "In place of delay_seconds: an RFC 3339 time, at most 366 days ahead. A past time means now."}
        priority: {type: integer, minimum: 0, maximum: 9, description: "Higher goes first. Refused above 0 on a FIFO queue or topic."}
        traceparent: {type: string, description: "W3C Trace Context. If left out, the request's headers traceparent and tracestate apply."}
        tracestate: {type: string, maxLength: 512}
        aws_trace_header: {type: string, maxLength: 4096, description: "What an SQS consumer gets as AWSTraceHeader."}
    Schedule:
      description: A request may have the fields that only a reply sets, which are ignored.
      type: object
      additionalProperties: false
      required: [cron, message]
      properties:
        name: {type: string, description: Must be the name in the path.}
        cron: {type: string, maxLength: 256, description: 'Five fields as in a crontab, or the likes of "@daily" and "@every 90s".'}
        time_zone: {type: string, default: UTC, description: An IANA name.}
        message: {$ref: "#/components/schemas/Outgoing"}
        missed: {type: string, default: latest, enum: [latest, all, skip], description: Which of the ticks that are over a minute late are sent.}
        paused: {type: boolean, default: false}
        next_at: {type: string, format: date-time, description: The oldest tick that is still to be sent.}
        last_at: {type: string, format: date-time, description: The newest tick that has been sent.}
        last_error: {type: string, description: "Why a tick has not been sent, until one is."}
    Definitions:
      type: object
      additionalProperties: false
      properties:
        queues: {type: object, additionalProperties: {$ref: "#/components/schemas/Definition"}}
        topics: {type: object, additionalProperties: {$ref: "#/components/schemas/Definition"}}
        omitted: {type: array, items: {type: string}, description: What a reply could not express. A request's is ignored.}
    Definition:
      description: The fields of Settings, and these. Only a topic has subscriptions.
      type: object
      additionalProperties: true
      properties:
        schedules: {type: object, additionalProperties: {$ref: "#/components/schemas/Schedule"}}
        subscriptions: {type: object, additionalProperties: {$ref: "#/components/schemas/Settings"}}
        sns_subscriptions:
          description: By the queue that each delivers to.
          type: object
          additionalProperties:
            type: object
            additionalProperties: false
            properties:
              raw: {type: boolean, description: Deliver without SNS's envelope.}
              filter: {$ref: "#/components/schemas/Settings/properties/filter"}
              filter_scope: {$ref: "#/components/schemas/Settings/properties/filter_scope"}
              dead_letter_queue: {type: string, description: Gets what the queue cannot take. Empty is none.}
    Plan:
      type: object
      additionalProperties: false
      required: [changes, skipped, applied, etag]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        skipped: {type: array, items: {$ref: "#/components/schemas/Change"}, description: The further changes that prune would make.}
        applied: {type: boolean, description: False for a dry run.}
        etag: {type: string, description: "Names the changes, for If-Match."}
    Change:
      type: object
      additionalProperties: false
      required: [action, kind, name]
      properties:
        action: {type: string, enum: [create, update, delete]}
        kind: {type: string, enum: [queue, topic, subscription, sns_subscription]}
        name: {type: string}
        topic: {type: string, description: Of a subscription.}
        drops_messages: {type: boolean}
        settings:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name]
            properties:
              name: {type: string, description: Such as tiers.hot_seconds.}
              from: {nullable: true}
              to: {nullable: true}
    ScheduleList:
      type: object
      additionalProperties: false
      required: [schedules]
      properties:
        schedules: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Schedule"}}
    SendReply:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {type: array, items: {type: string, format: uuid}}
        duplicates: {type: array, items: {type: integer, minimum: 0}, description: "The indexes of the messages that were not stored because they had been before, if any."}
    ReceiveRequest:
      type: object
      additionalProperties: false
      properties:
        max: {type: integer, minimum: 1, maximum: 1000, default: 1}
        wait_seconds: {type: number, minimum: 0, maximum: 60, description: The queue's if left out.}
        visibility_seconds: {type: number, minimum: 0, maximum: 604800, description: The queue's if left out.}
        ack: {$ref: "#/components/schemas/Receipts"}
    ReceiveReply:
      type: object
      additionalProperties: false
      required: [messages]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        failed: {type: array, items: {$ref: "#/components/schemas/Failure"}, description: Present if a receipt in ack was refused.}
        fifo: {type: boolean, description: Present and true if there are messages and the queue is FIFO.}
    Message:
      description: Has body if it is UTF-8, and otherwise body_base64. A receive gives receipt; a look-up gives tier, state, last_error and, while it is delayed, due_at.
      type: object
      additionalProperties: false
      required: [id, sent_at, receive_count]
      properties:
        id: {type: string, format: uuid}
        receipt: {type: string}
        body: {type: string}
        body_base64: {type: string, format: byte}
        attributes: {$ref: "#/components/schemas/Attributes"}
        group: {type: string}
        dedup_id: {type: string}
        priority: {type: integer, minimum: 1, maximum: 9, description: Left out if it is 0.}
        traceparent: {type: string}
        tracestate: {type: string}
        sent_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        receive_count: {type: integer, minimum: 0}
        first_received_at: {$ref: "#/components/schemas/Time"}
        origin: {$ref: "#/components/schemas/Origin"}
        queue: {type: string, description: "In a look-up, the queue that has the message now."}
        tier: {type: string, enum: [hot, warm, cold]}
        state: {$ref: "#/components/schemas/MessageState"}
        due_at: {$ref: "#/components/schemas/Time"}
        last_error: {type: string}
        story: {type: array, items: {$ref: "#/components/schemas/Event"}, description: "In a look-up, what has happened to the message, oldest first."}
    Event:
      description: One step of a message's story. A field that is not known, or does not apply, is left out.
      type: object
      additionalProperties: false
      required: [event]
      properties:
        event: {type: string, enum: [sent, received, failed, dead_lettered, redriven, replayed, acknowledged]}
        at: {$ref: "#/components/schemas/Time"}
        queue: {type: string}
        count: {type: integer}
        error: {type: string}
    Origin:
      description: Where a dead letter came from, and why.
      type: object
      additionalProperties: false
      required: [id, queue, sent_at, receive_count]
      properties:
        id: {type: string, format: uuid}
        queue: {type: string}
        sent_at: {$ref: "#/components/schemas/Time"}
        first_received_at: {$ref: "#/components/schemas/Time"}
        receive_count: {type: integer, minimum: 0}
        error: {type: string}
    AckRequest:
      type: object
      additionalProperties: false
      required: [receipts]
      properties:
        receipts: {$ref: "#/components/schemas/Receipts"}
    NackRequest:
      type: object
      additionalProperties: false
      required: [receipts]
      properties:
        receipts: {$ref: "#/components/schemas/Receipts"}
        delay_seconds: {type: number, minimum: 0, maximum: 31622400, description: The queue's back-off if left out.}
        error: {type: string}
    ExtendRequest:
      type: object
      additionalProperties: false
      required: [receipts]
      properties:
        receipts: {$ref: "#/components/schemas/Receipts"}
        visibility_seconds: {type: number, minimum: 0, maximum: 604800, description: The queue's if left out.}
    ReceiptsReply:
      type: object
      additionalProperties: false
      required: [failed]
      properties:
        failed: {type: array, items: {$ref: "#/components/schemas/Failure"}}
    Failure:
      type: object
      additionalProperties: false
      required: [receipt, code]
      properties:
        receipt: {type: string}
        code: {type: string, enum: [invalid_receipt, stale_receipt, not_in_flight, message_gone]}
    RedriveRequest:
      type: object
      additionalProperties: false
      properties:
        into: {type: string, description: "If left out, each message goes to the queue it came from."}
        from: {$ref: "#/components/schemas/TimeBound"}
        to: {$ref: "#/components/schemas/TimeBound"}
        group: {$ref: "#/components/schemas/SelectedGroup"}
        state: {$ref: "#/components/schemas/MessageState"}
        contains: {$ref: "#/components/schemas/SelectedText"}
        attribute: {$ref: "#/components/schemas/SelectedAttributes"}
        ids: {$ref: "#/components/schemas/SelectedIDs"}
        through: {$ref: "#/components/schemas/Through"}
        rate: {type: integer, minimum: 0, description: Messages a second; 0 is unlimited.}
    MessageState: {type: string, enum: [ready, in_flight, delayed, acknowledged, damaged]}
    TimeBound: {type: string, description: "An RFC 3339 time with any offset, or a date, which means its start in UTC."}
    MessagePage:
      description: Each message is as a look-up gives it. One that cannot be read has the state damaged and no body.
      type: object
      additionalProperties: false
      required: [messages]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        cursor: {type: string, description: "Present if there may be more, even after a short page."}
        progress: {$ref: "#/components/schemas/Progress"}
    ReplayRequest:
      type: object
      additionalProperties: false
      required: [into]
      properties:
        into: {type: string, description: "Any queue of the tenant, this one included."}
        from: {$ref: "#/components/schemas/TimeBound"}
        to: {$ref: "#/components/schemas/TimeBound"}
        group: {$ref: "#/components/schemas/SelectedGroup"}
        state: {$ref: "#/components/schemas/MessageState"}
        contains: {$ref: "#/components/schemas/SelectedText"}
        attribute: {$ref: "#/components/schemas/SelectedAttributes"}
        ids: {$ref: "#/components/schemas/SelectedIDs"}
        through: {$ref: "#/components/schemas/Through"}
        rate: {type: integer, minimum: 0, description: Messages a second; 0 is unlimited.}
        dry_run: {type: boolean, description: Only count the messages.}
    SelectedGroup: {type: string, minLength: 1}
    SelectedText: {type: string, minLength: 1, description: Text in the body.}
    SelectedAttributes:
      description: Each is NAME:VALUE, and all must match.
      oneOf: [{type: string, minLength: 1}, {type: array, minItems: 1, maxItems: 10, items: {type: string}}]
    SelectedIDs: {type: array, minItems: 1, maxItems: 1000, items: {type: string}}
    Through: {type: string, description: From the last reply of a count of the same selection. It keeps the action to what was counted.}
    DeletionRequest:
      description: It must select something. The history is left unless state is acknowledged.
      type: object
      additionalProperties: false
      properties:
        from: {$ref: "#/components/schemas/TimeBound"}
        to: {$ref: "#/components/schemas/TimeBound"}
        group: {$ref: "#/components/schemas/SelectedGroup"}
        state: {$ref: "#/components/schemas/MessageState"}
        contains: {$ref: "#/components/schemas/SelectedText"}
        attribute: {$ref: "#/components/schemas/SelectedAttributes"}
        ids: {$ref: "#/components/schemas/SelectedIDs"}
        through: {$ref: "#/components/schemas/Through"}
        rate: {type: integer, minimum: 0, description: Messages a second; 0 is unlimited.}
    CountRequest:
      type: object
      additionalProperties: false
      properties:
        from: {$ref: "#/components/schemas/TimeBound"}
        to: {$ref: "#/components/schemas/TimeBound"}
        group: {$ref: "#/components/schemas/SelectedGroup"}
        state: {$ref: "#/components/schemas/MessageState"}
        contains: {$ref: "#/components/schemas/SelectedText"}
        attribute: {$ref: "#/components/schemas/SelectedAttributes"}
        ids: {$ref: "#/components/schemas/SelectedIDs"}
        through: {$ref: "#/components/schemas/Through"}
        for: {type: string, enum: [redrive, replay, deletion, export], description: Count what this action would take.}
        cursor: {type: string, description: From the previous reply for the same selection.}
    CountReply:
      type: object
      additionalProperties: false
      required: [count, through, progress]
      properties:
        count: {type: integer, format: int64, minimum: 0, description: Found by this call alone.}
        through: {$ref: "#/components/schemas/Through"}
        cursor: {type: string, description: Present while there is more to count.}
        progress: {$ref: "#/components/schemas/Progress"}
    Progress:
      type: object
      additionalProperties: false
      required: [scanned, total]
      properties:
        scanned: {type: integer, format: int64, minimum: 0}
        total: {type: integer, format: int64, minimum: 0}
    GroupList:
      type: object
      additionalProperties: false
      required: [groups]
      properties:
        groups: {type: array, items: {$ref: "#/components/schemas/GroupDepth"}}
    GroupDepth:
      type: object
      additionalProperties: false
      required: [group, messages, in_flight, paused]
      properties:
        group: {type: string}
        messages: {type: integer, format: int64, minimum: 1, description: "Unfinished ones, those in flight included."}
        in_flight: {type: integer, format: int64, minimum: 0}
        paused: {type: boolean}
    GroupRequest:
      type: object
      additionalProperties: false
      required: [group]
      properties:
        group: {$ref: "#/components/schemas/SelectedGroup"}
    PurgeGroupRequest:
      type: object
      additionalProperties: false
      required: [group]
      properties:
        group: {$ref: "#/components/schemas/SelectedGroup"}
        through: {$ref: "#/components/schemas/Through"}
    ResumeReply:
      type: object
      additionalProperties: false
      required: [resumed]
      properties:
        resumed: {type: integer, format: int64, minimum: 0}
    ReplayCount:
      type: object
      additionalProperties: false
      required: [messages]
      properties:
        messages: {type: integer, format: int64, minimum: 0}
    EraseRequest:
      type: object
      additionalProperties: false
      description: Give one of the two.
      properties:
        ids: {type: array, maxItems: 1000, items: {type: string}}
        group: {type: string}
    JobStarted:
      type: object
      additionalProperties: false
      required: [job]
      properties:
        job: {type: string}
    Job:
      type: object
      additionalProperties: false
      required: [id, kind, queue, state, rate, done, total, started_at]
      properties:
        id: {type: string}
        kind: {type: string, enum: [deletion, encrypt, erase, redrive, replay]}
        queue: {type: string}
        topic: {type: boolean, description: Present and true if queue is the name of a topic.}
        into: {type: string}
        state: {type: string, enum: [running, done, failed, cancelled]}
        rate: {type: integer, minimum: 0}
        done: {type: integer, format: int64, minimum: 0}
        total: {type: integer, format: int64, minimum: 0}
        error: {type: string}
        queue_deleted: {type: boolean, description: "Present and true once the queue or topic has been deleted, even if another has its name."}
        into_deleted: {type: boolean, description: The same for into.}
        waiting: {type: string, description: "Why a running job makes no progress, such as a quota. It goes on by itself."}
        left: {$ref: "#/components/schemas/Left"}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
    Left:
      description: The messages that a job has passed over.
      type: object
      additionalProperties: false
      required: [count, detail, reasons]
      properties:
        count: {type: integer, format: int64, minimum: 1}
        detail: {type: string}
        reasons: {type: array, items: {$ref: "#/components/schemas/LeftReason"}}
    LeftReason:
      type: object
      additionalProperties: false
      required: [code, count, ids]
      properties:
        code: {type: string, enum: [queue_not_found, not_a_dead_letter, unsuitable_queue, too_large, damaged, expired, too_many_ids]}
        queue: {type: string}
        count: {type: integer, format: int64, minimum: 1}
        ids: {type: array, maxItems: 10, items: {type: string}}
    JobList:
      type: object
      additionalProperties: false
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
    Scopes: {type: array, minItems: 1, items: {type: string, enum: [send, consume, metrics, read, admin, server-metrics]}}
    Identity:
      type: object
      additionalProperties: false
      required: [tenant, account, key, scopes, operator]
      properties:
        tenant: {type: string}
        account: {type: string}
        key: {type: string}
        scopes: {$ref: "#/components/schemas/Scopes"}
        key_name: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
        prefix: {type: string}
        operator: {type: boolean}
        cluster: {type: boolean, description: Present and true if the server is a node of a cluster.}
    KeyRequest:
      type: object
      additionalProperties: false
      required: [scopes]
      properties:
        tenant: {type: string, description: The caller's if left out.}
        scopes: {$ref: "#/components/schemas/Scopes"}
        prefix: {type: string, description: Limits the key to queues whose names start so.}
        name: {type: string, maxLength: 100, description: Says what the key is for. Keys may share a name.}
        expires_at: {type: string, description: "A time such as 2027-01-15T08:00:00Z, or a date, which means its start in UTC."}
        expires_in_seconds: {type: number, exclusiveMinimum: true, minimum: 0, description: "In place of expires_at. With neither, the key expires when the caller's does, if ever."}
    Key:
      type: object
      additionalProperties: false
      required: [id, tenant, scopes, created_by]
      properties:
        id: {type: string}
        name: {type: string}
        tenant: {type: string}
        scopes: {$ref: "#/components/schemas/Scopes"}
        expires_at: {$ref: "#/components/schemas/Time"}
        prefix: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        created_by: {type: string, description: "A key's id, operator, local or settings."}
        last_used_at: {$ref: "#/components/schemas/Time"}
        expired: {type: boolean, description: Present and true once expires_at has passed.}
        suspended: {type: boolean, description: "After a restore or a repair, until the operator resumes it."}
    NewKey:
      type: object
      additionalProperties: false
      required: [id, tenant, scopes, created_by, secret, token]
      properties:
        id: {type: string}
        name: {type: string}
        tenant: {type: string}
        scopes: {$ref: "#/components/schemas/Scopes"}
        expires_at: {$ref: "#/components/schemas/Time"}
        prefix: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        created_by: {type: string, description: "A key's id, operator, local or settings."}
        secret: {type: string, description: Signs SQS requests together with id.}
        token: {type: string, description: For Bearer.}
        notice: {type: string, description: After a server's first key; says where the operator's token is.}
    KeyList:
      type: object
      additionalProperties: false
      required: [keys]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
    QueueQuota:
      description: Limits on stored bytes, and on sends and receives. 0 is no limit.
      type: object
      additionalProperties: false
      properties:
        bytes: {type: integer, format: int64, minimum: 0}
        requests_per_second: {type: number, minimum: 0}
    TenantQuota:
      description: 0 is no limit. What is left out stays as it is.
      type: object
      additionalProperties: false
      properties:
        queues: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
        requests_per_second: {type: number, minimum: 0}
    TenantRequest:
      type: object
      additionalProperties: false
      properties:
        account: {type: string, pattern: "^([0-9]{12})?$", description: The number in its SQS and SNS addresses. No other tenant may have it. Empty restores its own.}
        quota: {$ref: "#/components/schemas/TenantQuota"}
    Usage:
      type: object
      additionalProperties: false
      required: [queues, bytes]
      properties:
        queues: {type: integer, format: int64, minimum: 0}
        bytes: {type: integer, format: int64, minimum: 0}
    Tenant:
      type: object
      additionalProperties: false
      required: [name, account, quota, usage]
      properties:
        name: {type: string}
        account: {type: string, description: In its SQS URLs and ARNs.}
        quota: {$ref: "#/components/schemas/TenantQuota"}
        usage: {$ref: "#/components/schemas/Usage"}
    TenantList:
      type: object
      additionalProperties: false
      required: [tenants]
      properties:
        tenants: {type: array, items: {$ref: "#/components/schemas/Tenant"}}
    Cluster:
      type: object
      additionalProperties: false
      required: [nodes, shards, redis_groups, pins, moves_left, rebalance_held]
      properties:
        nodes: {type: array, items: {$ref: "#/components/schemas/ClusterNode"}}
        shards: {type: array, items: {$ref: "#/components/schemas/Shard"}, description: Those that a queue has used.}
        redis_groups: {type: array, items: {$ref: "#/components/schemas/RedisGroup"}}
        pins: {type: array, items: {$ref: "#/components/schemas/Pin"}}
        moves_left: {type: integer, minimum: 0, description: Shards that are not yet served where they are wanted.}
        rebalance_held: {type: boolean, description: The answering node is outside its rebalancing window.}
    ClusterNode:
      description: A node that has joined, and has not been removed since.
      type: object
      additionalProperties: false
      required: [name, url, answering, draining, down, shards, etcd]
      properties:
        name: {type: string}
        url: {type: string, description: Empty if it has stopped.}
        answering: {type: boolean}
        draining: {type: boolean, description: "It is drained, or is stopping."}
        down: {type: boolean, description: "It has left, although it was not drained."}
        shards: {type: integer, minimum: 0}
        etcd: {type: boolean, description: It runs a member of etcd that has a vote. Always false with an outside etcd.}
    RedisGroup:
      description: The nodes whose Redis servers hold the hot tier of some shards.
      type: object
      additionalProperties: false
      required: [name, primary, servers, in_sync]
      properties:
        name: {type: string}
        primary: {type: string, description: Empty until the group has chosen one.}
        servers: {type: array, items: {type: string}}
        in_sync: {type: array, items: {type: string}, description: Those that have every confirmed write.}
    Shard:
      description: A group of partitions that moves between nodes as one.
      type: object
      additionalProperties: false
      required: [name, owner, wanted, redis_group, serving, partitions, moving]
      properties:
        name: {type: string}
        owner: {type: string, description: Empty if it has none.}
        wanted: {type: string, description: The node that should own it.}
        redis_group: {type: string}
        serving: {type: boolean}
        partitions: {type: integer, minimum: 0}
        moving: {type: integer, format: int64, minimum: 0, description: Messages on their way to another queue.}
        error: {type: string, description: What keeps its owner from serving it or handing it over.}
    Partition:
      type: object
      additionalProperties: false
      required: [shard, owner]
      properties:
        shard: {type: string}
        owner: {$ref: "#/components/schemas/Shard/properties/owner"}
    Pin:
      type: object
      additionalProperties: false
      required: [tenant, node, shards]
      properties:
        tenant: {type: string}
        queue: {type: string, description: Absent if the whole tenant is pinned.}
        node: {type: string}
        shards: {type: array, items: {type: string}}
    PinRequest:
      type: object
      additionalProperties: false
      required: [tenant]
      properties:
        tenant: {type: string}
        queue: {type: string, description: The whole tenant if left out. It need not exist yet.}
        node: {type: string, description: "If left out, the pin is removed."}
        with_neighbours: {type: boolean, description: Other queues in the same shards may move too.}
