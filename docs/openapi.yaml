openapi: 3.1.0
info:
  title: Runnel
  version: "1"
  description: Topics, groups and work queues over HTTP. docs/http.md has the limits and the status codes.
servers: [{url: "http://127.0.0.1:5000"}]
security: [{token: []}]
paths:
  /api/v1.0/healthcheck:
    get:
      summary: Say whether the broker can store
      security: [{}, {token: []}]
      responses:
        "200":
          description: It can
          content: {text/plain: {}}
        "503":
          description: It cannot
          content: {text/plain: {}}
  /api/v1.0/queue/items/enqueue:
    post:
      summary: Add a line to the simple queue
      security: [{}, {token: []}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Line"}}}}
      responses:
        "200":
          description: The item and the size of the queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Processed"}}}
        "500":
          description: The detail names the cause
          content: {application/json: {schema: {$ref: "#/components/schemas/SimpleError"}}}
  /api/v1.0/queue/items/dequeue:
    get:
      summary: Remove the oldest line
      security: [{}, {token: []}]
      responses:
        "200":
          description: The item and the size of the queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Processed"}}}
        "500":
          description: The detail names the cause
          content: {application/json: {schema: {$ref: "#/components/schemas/SimpleError"}}}
  /v1/topics:
    get:
      summary: List the topics
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a topic
      responses:
        "200":
          description: The topic
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      summary: Create a topic
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
      responses:
        "201":
          description: It is new
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        "200":
          description: It exists with these settings
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      summary: Change the segment size or the retention
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
      responses:
        "200":
          description: The topic
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a topic
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/clean:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Remove all records
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/records:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Publish, and make the topic if it is missing
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Publication"}}}}
      responses:
        "201":
          description: Committed
          content: {application/json: {schema: {type: object, properties: {records: {type: array, items: {$ref: "#/components/schemas/Place"}}}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Read one partition
      parameters:
        - {name: partition, in: query, schema: {type: integer, minimum: 0}}
        - {name: from, in: query, schema: {$ref: "#/components/schemas/From"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - {name: wait_ms, in: query, schema: {$ref: "#/components/schemas/Wait"}}
      responses:
        "200":
          description: Up to the limit or about 8 MiB
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/events:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Follow by server-sent events, from the end by default
      parameters:
        - {name: partition, in: query, schema: {type: integer, minimum: 0}}
        - {name: from, in: query, schema: {$ref: "#/components/schemas/From"}}
        - {name: Last-Event-ID, in: header, schema: {type: string}}
      responses:
        "200":
          description: A Record in each message, a Gap in each gap, and an Error in a failure
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups:
    get:
      summary: List the groups
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {groups: {type: array, items: {$ref: "#/components/schemas/Group"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a group
      responses:
        "200":
          description: The group
          content: {application/json: {schema: {$ref: "#/components/schemas/Group"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a group that has no members
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}/reset:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Move a group that has no members
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Reset"}}}}
      responses:
        "200":
          description: The group
          content: {application/json: {schema: {$ref: "#/components/schemas/Group"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues:
    get:
      summary: List the queues
      responses:
        "200":
          description: Their names
          content: {application/json: {schema: {type: object, properties: {queues: {type: array, items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a queue
      responses:
        "200":
          description: The queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      summary: Create a queue or set its tries
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/QueueSettings"}}}}
      responses:
        "200":
          description: The queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a queue but not its dead letters
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/items:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Add items, and make the queue if it is missing
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Addition"}}}}
      responses:
        "201":
          description: Durable
          content: {application/json: {schema: {type: object, properties: {ids: {type: array, items: {type: integer}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/take:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Lease the oldest ready items, and make the queue if it is missing
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Take"}}}}
      responses:
        "200":
          description: None if the wait ran out
          content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Item"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/ack:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Mark items as done
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Leases"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/release:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Give items back
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Leases"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/reject:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Send items to the dead letters
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Leases"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/extend:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Let leases run from now
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clients:
    get:
      summary: List the clients of the native protocol
      responses:
        "200":
          description: Oldest first
          content: {application/json: {schema: {type: object, properties: {clients: {type: array, items: {$ref: "#/components/schemas/Client"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/console-links:
    post:
      summary: Make a link that signs in to the console once
      responses:
        "201":
          description: The link
          content: {application/json: {schema: {type: object, properties: {link: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      summary: This file
      responses:
        "200":
          description: OpenAPI 3.1
          content: {application/yaml: {}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    name: {name: name, in: path, required: true, description: With / as %2F, schema: {type: string}}
  responses:
    Error:
      description: The cause
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    From: {oneOf: [{enum: [start, end]}, {type: integer, minimum: 0}]}
    Wait: {type: integer, minimum: 0, maximum: 60000, default: 0}
    LeaseTime: {type: integer, minimum: 1, maximum: 43200000, default: 30000}
    Publication: {oneOf: [{$ref: "#/components/schemas/NewRecord"}, {$ref: "#/components/schemas/NewRecords"}]}
    Addition: {oneOf: [{$ref: "#/components/schemas/NewItem"}, {$ref: "#/components/schemas/NewItems"}]}
    Error:
      type: object
      properties:
        error: {type: string}
    Line:
      type: object
      required: [file, text]
      properties:
        file: {type: string}
        text: {type: string}
    Processed:
      type: object
      properties:
        message: {type: string}
        queue_size: {type: integer}
        item: {type: object, properties: {filename: {type: string}, text: {type: string}}}
    SimpleError:
      type: object
      properties:
        message: {type: string}
        detail: {type: string}
    Settings:
      type: object
      additionalProperties: false
      properties:
        partitions: {type: integer}
        durability: {enum: [durable, buffered]}
        segment_bytes: {type: integer}
        retain_bytes: {type: integer}
        retain_ms: {type: integer}
        retain_until_acked: {type: boolean}
    Topic:
      type: object
      properties:
        name: {type: string}
        id: {type: string}
        durability: {enum: [durable, buffered]}
        segment_bytes: {type: integer}
        retain_bytes: {type: integer}
        retain_ms: {type: integer}
        retain_until_acked: {type: boolean}
        records: {type: integer}
        bytes: {type: integer}
        committed_bytes: {type: integer}
        open_writers: {type: integer}
        partitions: {type: array, items: {$ref: "#/components/schemas/Partition"}}
    Partition:
      type: object
      properties:
        index: {type: integer}
        id: {type: string}
        first_offset: {type: integer}
        end_offset: {type: integer}
    Header:
      type: object
      properties:
        name: {type: string}
        name_base64: {type: string, contentEncoding: base64}
        value: {type: string}
        value_base64: {type: string, contentEncoding: base64}
    NewRecord:
      type: object
      additionalProperties: false
      properties:
        value: {type: string}
        value_base64: {type: string, contentEncoding: base64}
        key: {type: string}
        key_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
        partition: {type: integer}
    NewRecords:
      type: object
      additionalProperties: false
      required: [records]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/NewRecord"}}
    Place:
      type: object
      properties:
        partition: {type: integer}
        offset: {type: integer}
    Record:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer}
        offset: {type: integer}
        timestamp: {type: string, format: date-time}
        id: {type: string}
        key: {type: [string, "null"]}
        key_base64: {type: string, contentEncoding: base64}
        value: {type: string}
        value_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
    Gap:
      type: object
      properties:
        partition: {type: integer}
        first_offset: {type: integer}
        end_offset: {type: integer}
        message: {type: string}
    Page:
      type: object
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        gaps: {type: array, items: {$ref: "#/components/schemas/Gap"}}
        next_offset: {type: integer}
    Group:
      type: object
      properties:
        name: {type: string}
        members: {type: integer}
        lag: {type: integer}
        partitions: {type: array, items: {$ref: "#/components/schemas/GroupPartition"}}
    GroupPartition:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer}
        position: {type: integer}
        end_offset: {type: integer}
        lag: {type: integer}
        member: {type: [string, "null"]}
    Reset:
      type: object
      additionalProperties: false
      properties:
        to: {$ref: "#/components/schemas/From"}
        topic: {type: string}
        partition: {type: integer}
    QueueSettings:
      type: object
      additionalProperties: false
      properties:
        max_tries: {type: integer, minimum: 1, maximum: 1000000, default: 5}
    Queue:
      type: object
      properties:
        name: {type: string}
        ready: {type: integer}
        leased: {type: integer}
        floor: {type: integer}
        max_tries: {type: integer}
        dead_letter_topic: {type: string}
    NewItem:
      type: object
      additionalProperties: false
      properties:
        value: {type: string}
        value_base64: {type: string, contentEncoding: base64}
    NewItems:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/NewItem"}}
    Take:
      type: object
      additionalProperties: false
      properties:
        count: {type: integer, minimum: 1, maximum: 1000, default: 1}
        lease_ms: {$ref: "#/components/schemas/LeaseTime"}
        wait_ms: {$ref: "#/components/schemas/Wait"}
    Item:
      type: object
      properties:
        id: {type: integer}
        lease: {type: string}
        tries: {type: integer}
        value: {type: string}
        value_base64: {type: string, contentEncoding: base64}
    Leases:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
    Extension:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
        lease_ms: {$ref: "#/components/schemas/LeaseTime"}
    Client:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        access: {enum: [direct, relayed]}
        connected_at: {type: string}
        writers: {type: integer}
        subscriptions: {type: integer}
