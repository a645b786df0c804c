openapi: 3.1.0
info:
  title: Runnel
  version: "1"
  description: Topics, groups, work queues and users over HTTP. docs/http.md has the limits and the status codes.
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
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1.0/queue/items/enqueue:
    post:
      summary: Add a line to the simple queue
      security: [{}, {token: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Line"}}}}
      responses:
        "200":
          description: The item and the size of the queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Processed"}}}
        "500": {$ref: "#/components/responses/SimpleError"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "408": {$ref: "#/components/responses/SimpleError"}
        "413": {$ref: "#/components/responses/SimpleError"}
        "429": {$ref: "#/components/responses/SimpleError"}
        "503": {$ref: "#/components/responses/SimpleError"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1.0/queue/items/dequeue:
    get:
      summary: Remove the oldest line
      security: [{}, {token: []}]
      responses:
        "200":
          description: The item and the size of the queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Processed"}}}
        "500": {$ref: "#/components/responses/SimpleError"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/SimpleError"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics:
    get:
      summary: List the topics
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a topic
      responses:
        "200":
          description: The topic
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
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
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      summary: Change any setting but the durability, or add partitions
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
      responses:
        "200":
          description: The topic
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a topic
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/clean:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Remove all records
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/compact:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Merge small flushes and files now, and compact by key if that is on
      responses:
        "200":
          description: The topic, once that is done
          content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/records:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Publish, and make the topic if it is missing
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Publication"}}}}
      responses:
        "201":
          description: Committed
          content: {application/json: {schema: {type: object, properties: {records: {type: array, items: {$ref: "#/components/schemas/Place"}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/AtLimit"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Read one partition
      parameters:
        - {name: partition, in: query, schema: {type: integer, format: int32, minimum: 0}}
        - {name: from, in: query, schema: {$ref: "#/components/schemas/From"}}
        - {name: to, in: query, description: Not included, schema: {$ref: "#/components/schemas/From"}}
        - {$ref: "#/components/parameters/event_from"}
        - {$ref: "#/components/parameters/event_to"}
        - {name: group, in: query, description: Its position comes before from, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, format: int32, minimum: 1, maximum: 10000, default: 100}}
        - {name: wait_ms, in: query, schema: {$ref: "#/components/schemas/Wait"}}
      responses:
        "200":
          description: Up to the limit or about 8 MiB
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/lines:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Publish what a log shipper sends, with each element or line as a record's value
      description: Each is stored as it was sent. A binary Content-Type, such as msgpack, gets 415.
      parameters:
        - {name: time_field, in: query, description: "By default @timestamp, timestamp, time, ts or date", schema: {type: string}}
        - {name: key_field, in: query, schema: {type: string}}
        - {name: key, in: query, description: For the records that have no other, schema: {type: string}}
        - {name: Content-Encoding, in: header, schema: {enum: [gzip, identity]}}
      requestBody: {content: {application/json: {schema: {}}, application/x-ndjson: {schema: {type: string}}, text/plain: {schema: {type: string}}}}
      responses:
        "201":
          description: Committed
          content: {application/json: {schema: {$ref: "#/components/schemas/Count"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/AtLimit"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Error"}
  /v1/topics/{name}/events:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Follow by server-sent events, from the end by default
      parameters:
        - {name: partition, in: query, schema: {type: integer, format: int32, minimum: 0}}
        - {name: from, in: query, schema: {$ref: "#/components/schemas/From"}}
        - {$ref: "#/components/parameters/event_from"}
        - {$ref: "#/components/parameters/event_to"}
        - {name: group, in: query, description: Its position comes before from, schema: {type: string}}
        - {name: mark, in: query, description: With 1 it sends caught-up once, schema: {type: integer, format: int32, minimum: 0, maximum: 1}}
        - {name: Last-Event-ID, in: header, schema: {type: string}}
      responses:
        "200":
          description: A Record in each message, a Gap in each gap, a message in a replaced, an empty object in caught-up, and an Error in a failure
          content: {text/event-stream: {}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups:
    get:
      summary: List the groups
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {groups: {type: array, items: {$ref: "#/components/schemas/Group"}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a group
      responses:
        "200":
          description: The group
          content: {application/json: {schema: {$ref: "#/components/schemas/Group"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a group that has no members
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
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
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}/ack:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Store the position of a group that has no members
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}}
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}/evict:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Give a member's partitions to the others
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [member], properties: {member: {type: string, description: Its id or name}}}}}}
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups/{name}/forget:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Drop the group's positions in a topic that no member reads
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [topic], properties: {topic: {type: string}}}}}}
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues:
    get:
      summary: List the queues
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: Their names
          content: {application/json: {schema: {type: object, properties: {queues: {type: array, items: {type: string}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a queue
      responses:
        "200":
          description: The queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
    put:
      summary: Create a queue or change its settings
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/QueueSettings"}}}}
      responses:
        "200":
          description: The queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a queue but not its dead letters
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/items:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: List the items that are not done, and take none
      description: Those that wait come first, oldest first, and then the leased and the delayed ones, by when that ends.
      parameters:
        - {name: state, in: query, schema: {type: string, enum: [waiting, leased, delayed]}}
        - {name: limit, in: query, schema: {type: integer, format: int32, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200":
          description: The first items
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: integer, format: int64}
                        state: {type: string, enum: [waiting, leased, delayed]}
                        tries: {type: integer, format: int32}
                        until: {type: string, format: date-time, nullable: true, description: When its lease or its delay ends}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Add items, and make the queue if it is missing
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Addition"}}}}
      responses:
        "201":
          description: Durable
          content: {application/json: {schema: {type: object, properties: {ids: {type: array, items: {type: integer, format: int64}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/AtLimit"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/take:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Lease the oldest ready items
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Take"}}}}
      responses:
        "200":
          description: None if the wait ran out
          content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Item"}}, warning: {type: string, description: There is no such queue}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/ack:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Mark items as done
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Leases"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/release:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Give items back
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Release"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/reject:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Send items to the dead letters
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Rejection"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/extend:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Let leases run from now
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}}
      responses:
        "204": {description: Done}
        "409":
          description: A lease is not current and nothing was changed
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{name}/redrive:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Move the oldest dead letters back into the queue, by default all
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Count"}}}}
      responses:
        "200":
          description: So many were moved
          content: {application/json: {schema: {$ref: "#/components/schemas/Count"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users:
    get:
      summary: List the users
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {users: {type: array, items: {$ref: "#/components/schemas/User"}}}}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: Describe a user
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
    put:
      summary: Make a user with no rights
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/UserLimits"}}}}
      responses:
        "201":
          description: The user with its token, which cannot be had again
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      summary: Change a user's limits
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/UserLimits"}}}}
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Delete a user, and end its connections
      responses:
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{name}/rotate:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Make a new token, and let the earlier ones run out
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Rotation"}}}}
      responses:
        "200":
          description: The user with its new token
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{name}/grant:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Give a right. With no pattern, monitor is for all topics and groups
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Permission"}}}}
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/AtLimit"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{name}/revoke:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Take back a right as it was granted, or with no pattern all of it
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Permission"}}}}
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clients:
    get:
      summary: List the clients of the native protocol
      responses:
        "200":
          description: Oldest first
          content: {application/json: {schema: {type: object, properties: {clients: {type: array, items: {$ref: "#/components/schemas/Client"}}}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
  /v1/console-links:
    post:
      summary: Make a link that signs in to the console once
      responses:
        "201":
          description: The link
          content: {application/json: {schema: {type: object, properties: {link: {type: string}}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      summary: This file
      responses:
        "200":
          description: OpenAPI 3.1
          content: {application/yaml: {}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    name: {name: name, in: path, required: true, description: With / as %2F, schema: {type: string}}
    after: {name: after, in: query, description: The last name of the page before, schema: {type: string}}
    limit: {name: limit, in: query, description: Without it the list is whole, schema: {type: integer, format: int64, minimum: 1}}
    event_from: {name: event_from, in: query, description: Only records with this timestamp or a later one, schema: {type: string, format: date-time}}
    event_to: {name: event_to, in: query, description: Only records with an earlier timestamp, schema: {type: string, format: date-time}}
  responses:
    Error:
      description: Any other refusal or failure, such as 403, 408, 415, 431, 500 or 503
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Invalid:
      description: A name, a parameter or the body is not valid
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unauthorized:
      description: The token is missing or wrong
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Forbidden:
      description: The user lacks a right, or a web page from elsewhere may have caused the request
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Missing:
      description: There is no such topic, group, queue or user
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Conflict:
      description: It contradicts the topic's settings, the topic has an exclusive writer, the group has members, the user exists, or it was not granted that right
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is over a limit
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    AtLimit:
      description: A limit of the broker or of the user is reached
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    DiskFull:
      description: The disk is full or the store is at its cap, and some of the request may be stored
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    SimpleError:
      description: The detail names the cause
      content: {application/json: {schema: {$ref: "#/components/schemas/SimpleError"}}}
  schemas:
    From: {oneOf: [{enum: [start, end]}, {type: integer, format: int64, minimum: 0}, {type: string, pattern: "^[0-9]{4}-", description: A commit time}]}
    Wait: {type: integer, format: int32, minimum: 0, maximum: 60000, default: 0}
    LeaseTime: {type: integer, format: int32, minimum: 1, maximum: 43200000, default: 30000}
    Delay: {type: integer, format: int64, minimum: 0, maximum: 2592000000}
    Publication: {oneOf: [{type: array, items: {$ref: "#/components/schemas/NewRecord"}}, {$ref: "#/components/schemas/NewRecord"}, {$ref: "#/components/schemas/NewRecords"}]}
    Addition: {oneOf: [{$ref: "#/components/schemas/NewItem"}, {$ref: "#/components/schemas/NewItems"}]}
    Error:
      type: object
      properties:
        error: {type: string}
        done: {type: boolean, description: The items of all the leases were done before}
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
        queue_size: {type: integer, format: int64}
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
        partitions: {type: integer, format: int32}
        durability: {enum: [durable, buffered]}
        segment_bytes: {type: integer, format: int64}
        retain_bytes: {type: integer, format: int64}
        retain_ms: {type: integer, format: int64}
        retain_until_acked: {type: boolean}
        compression: {enum: [none, lz4, zstd]}
        compact: {type: boolean}
        tombstone_ms: {type: integer, format: int64}
        cold_after_ms: {type: integer, format: int64}
        compact_after_ms: {type: integer, format: int64}
    Topic:
      type: object
      properties:
        name: {type: string}
        id: {type: string}
        durability: {enum: [durable, buffered]}
        segment_bytes: {type: integer, format: int64}
        retain_bytes: {type: integer, format: int64}
        retain_ms: {type: integer, format: int64}
        retain_until_acked: {type: boolean}
        compression: {enum: [none, lz4, zstd]}
        compact: {type: boolean}
        tombstone_ms: {type: integer, format: int64}
        cold_after_ms: {type: integer, format: int64}
        compact_after_ms: {type: integer, format: int64}
        records: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        cold_bytes: {type: integer, format: int64}
        committed_bytes: {type: integer, format: int64}
        open_writers: {type: integer, format: int32}
        partitions: {type: array, items: {$ref: "#/components/schemas/Partition"}}
    Partition:
      type: object
      properties:
        index: {type: integer, format: int32}
        id: {type: string}
        first_offset: {type: integer, format: int64}
        end_offset: {type: integer, format: int64}
    Header:
      type: object
      properties:
        name: {type: string}
        name_base64: {type: string, contentEncoding: base64}
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
    NewRecord:
      type: object
      additionalProperties: false
      properties:
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
        key: {type: string}
        key_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
        timestamp: {type: string, format: date-time}
        partition: {type: integer, format: int32}
    NewRecords:
      type: object
      additionalProperties: false
      required: [records]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/NewRecord"}}
    Place:
      type: object
      properties:
        partition: {type: integer, format: int32}
        offset: {type: integer, format: int64}
    Record:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        offset: {type: integer, format: int64}
        timestamp: {type: string, format: date-time}
        id: {type: string}
        key: {type: [string, "null"]}
        key_base64: {type: string, contentEncoding: base64}
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
    Gap:
      type: object
      properties:
        partition: {type: integer, format: int32}
        first_offset: {type: integer, format: int64}
        end_offset: {type: integer, format: int64}
        message: {type: string}
    Page:
      type: object
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        gaps: {type: array, items: {$ref: "#/components/schemas/Gap"}}
        partition: {type: integer, format: int32}
        next_offset: {type: integer, format: int64}
        end_offset: {type: integer, format: int64, description: "That of the partition, or the one that was asked for"}
        topic_id: {type: string, description: Another one means that the topic was made again}
    Group:
      type: object
      properties:
        name: {type: string}
        members: {type: integer, format: int32}
        lag: {type: integer, format: int64}
        lag_ms: {type: integer, format: int64, description: The age of the oldest record that it has not acked}
        missed: {type: integer, format: int64, description: Deleted before they were acked}
        readers: {type: array, items: {$ref: "#/components/schemas/Member"}}
        partitions: {type: array, items: {$ref: "#/components/schemas/GroupPartition"}}
    GroupPartition:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        position: {type: [integer, "null"], format: int64, description: "Null, with no lag, until the group has one"}
        end_offset: {type: integer, format: int64}
        lag: {type: integer, format: int64}
        missed: {type: integer, format: int64, description: Deleted before they were acked}
        lag_ms: {type: integer, format: int64}
        member: {type: [string, "null"]}
    Member:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        host: {type: string}
        pid: {type: integer, format: int64}
        user: {type: string}
        since_ack_ms: {type: integer, format: int64}
    Progress:
      type: object
      additionalProperties: false
      required: [topic, next_offset]
      properties:
        topic: {type: string}
        topic_id: {type: string, description: It is refused if the topic has another}
        partition: {type: integer, format: int32}
        next_offset: {type: integer, format: int64}
    Reset:
      type: object
      additionalProperties: false
      properties:
        to: {$ref: "#/components/schemas/From"}
        event_time: {type: string, format: date-time, description: In place of to}
        topic: {type: string}
        partition: {type: integer, format: int32}
    QueueSettings:
      type: object
      additionalProperties: false
      properties:
        max_tries: {type: integer, format: int32, minimum: 1, maximum: 1000000, default: 5}
        backoff_ms: {$ref: "#/components/schemas/Delay"}
        max_backoff_ms: {$ref: "#/components/schemas/Delay"}
    Queue:
      type: object
      properties:
        name: {type: string}
        ready: {type: integer, format: int64}
        leased: {type: integer, format: int64}
        delayed: {type: integer, format: int64}
        dead: {type: integer, format: int64}
        floor: {type: integer, format: int64}
        max_tries: {type: integer, format: int32}
        backoff_ms: {type: integer, format: int64}
        max_backoff_ms: {type: integer, format: int64}
        dead_letter_topic: {type: string}
    NewItem:
      type: object
      additionalProperties: false
      properties:
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
        key: {type: string}
        key_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
        delay_ms: {$ref: "#/components/schemas/Delay"}
        dedup_id: {type: string, minLength: 1, maxLength: 256}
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
        count: {type: integer, format: int32, minimum: 1, maximum: 1000, default: 1}
        lease_ms: {$ref: "#/components/schemas/LeaseTime"}
        wait_ms: {$ref: "#/components/schemas/Wait"}
    Item:
      type: object
      properties:
        id: {type: integer, format: int64}
        lease: {type: string}
        tries: {type: integer, format: int32}
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
        key: {type: [string, "null"]}
        key_base64: {type: string, contentEncoding: base64}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
    Leases:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
    Release:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
        delay_ms: {$ref: "#/components/schemas/Delay"}
    Rejection:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
        reason: {type: string, maxLength: 1024}
    Count:
      type: object
      properties:
        count: {type: integer, format: int64}
    Extension:
      type: object
      additionalProperties: false
      properties:
        lease: {type: string}
        leases: {type: array, items: {type: string}}
        lease_ms: {$ref: "#/components/schemas/LeaseTime"}
    Permission:
      type: object
      additionalProperties: false
      required: [right]
      properties:
        right: {enum: [read, write, manage, monitor]}
        topic: {type: string, description: A pattern}
        group: {type: string, description: A pattern}
    UserLimits:
      type: object
      additionalProperties: false
      description: 0 is no limit
      properties:
        max_connections: {type: integer, format: int64, minimum: 0}
        max_bytes_per_second: {type: integer, format: int64, minimum: 0}
    Rotation:
      type: object
      additionalProperties: false
      properties:
        overlap_ms: {type: integer, format: int64, minimum: 0, maximum: 31536000000, default: 3600000}
    User:
      type: object
      properties:
        name: {type: string}
        permissions: {type: array, items: {$ref: "#/components/schemas/Permission"}}
        max_connections: {type: integer, format: int64}
        max_bytes_per_second: {type: integer, format: int64}
        old_tokens_until: {type: [string, "null"], format: date-time}
        token: {type: string, description: Only when it has just been made}
    Client:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        host: {type: string}
        pid: {type: integer, format: int64}
        user: {type: string}
        address: {type: string}
        access: {enum: [direct, relayed]}
        connected_at: {type: string}
        writers: {type: integer, format: int32}
        subscriptions: {type: integer, format: int32}
