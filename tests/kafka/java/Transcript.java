import static org.apache.kafka.common.protocol.ApiKeys.*;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.FetchResponseData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;

/** Takes "ADDRESS RUNNEL". It prints what ADDRESS answers, in each version that RUNNEL offers. */
public final class Transcript {
    private static final ObjectMapper JSON = new ObjectMapper();
    /** Those that differ from one broker to another, or only explain. Kafka gives a repeated batch a logAppendTimeMs. */
    private static final Set<String> LEFT_OUT = Set.of("errorMessage", "recordErrors", "host", "port", "clusterId", "clientHost",
            "leaderEpoch", "producerId", "records", "apiKeys", "supportedFeatures", "finalizedFeatures", "finalizedFeaturesEpoch",
            "zkMigrationReady", "abortedTransactions", "synonyms", "logAppendTimeMs");
    /** A new topic or coordinator of Kafka's is not ready at once. */
    private static final Set<Integer> NOT_READY = Set.of(5, 6, 14, 15, 16);

    private final Line line;
    private final Map<ApiKeys, Short> versions = new HashMap<>();
    private final String name = "n" + UUID.randomUUID();

    private Transcript(Line line, JsonNode offered, int round) {
        this.line = line;
        for (JsonNode range : offered.get("apiKeys")) {
            ApiKeys key = ApiKeys.forId(range.get("apiKey").asInt());
            int first = Math.max(key.oldestVersion(), range.get("minVersion").asInt());
            versions.put(key, (short) Math.min(first + round, range.get("maxVersion").asInt()));
        }
    }

    public static void main(String[] arguments) throws Exception {
        JsonNode offered = Line.json(new Line(arguments[1]).ask(API_VERSIONS, (short) 0, JSON.createObjectNode()), (short) 0);
        for (int round = 0; round <= 8; round++) {
            Transcript transcript = new Transcript(new Line(arguments[0]), offered, round);
            transcript.topics();
            transcript.records();
            transcript.positions();
            transcript.members();
            transcript.deletions();
        }
    }

    private void topics() throws Exception {
        show(API_VERSIONS, "{'clientSoftwareName':'test','clientSoftwareVersion':'1'}");
        String create = "{'timeoutMs':9000,'validateOnly':%b,'topics':[{'name':'%s','numPartitions':%d,'replicationFactor':%d,'assignments':[],'configs':[%s]}]}";
        show(CREATE_TOPICS, create, true, "@", 1, 1, "");
        show(CREATE_TOPICS, create, false, "@", 0, 1, "");
        show(CREATE_TOPICS, create, false, "@", 1, 0, "");
        show(CREATE_TOPICS, create, false, "a b", 1, 1, "");
        for (String config : List.of("'nonsense','value':'1'", "'retention.ms','value':'soon'", "'cleanup.policy','value':'keep'"))
            show(CREATE_TOPICS, create, false, "@", 1, 1, "{'name':" + config + "}");
        for (int time = 0; time < 2; time++) show(CREATE_TOPICS, create, false, "@", 1, 1, "{'name':'retention.ms','value':'900000'}");
        String grow = "{'timeoutMs':9000,'validateOnly':false,'topics':[{'name':'%s','count':%d,'assignments':null}]}";
        show(CREATE_PARTITIONS, grow, "@", 1);
        show(CREATE_PARTITIONS, grow, "@x", 2);
        show(CREATE_PARTITIONS, grow, "@", 2);
        String resource = "{'validateOnly':false,'includeSynonyms':false,'resources':[{'resourceType':2,'resourceName':'%s',%s}]}";
        show(ALTER_CONFIGS, resource, "@", "'configs':[{'name':'max.message.bytes','value':'500'}]");
        show(INCREMENTAL_ALTER_CONFIGS, resource, "@", "'configs':[{'name':'segment.ms','configOperation':0,'value':'700000'}]");
        show(INCREMENTAL_ALTER_CONFIGS, resource, "@", "'configs':[{'name':'segment.ms','configOperation':2,'value':'1'}]");
        show(INCREMENTAL_ALTER_CONFIGS, resource, "@x", "'configs':[]");
        settle();
        for (String topic : List.of("@", "@x"))
            show(DESCRIBE_CONFIGS, resource, topic, "'configurationKeys':['max.message.bytes','segment.ms','retention.bytes','cleanup.policy']");
        String describe = "{'allowAutoTopicCreation':%b,'includeClusterAuthorizedOperations':false,'includeTopicAuthorizedOperations':false,'topics':[{'name':'%s'}]}";
        show(METADATA, describe, true, "@");
        show(METADATA, describe, true, "a b");
        if (versions.get(METADATA) >= 4) show(METADATA, describe, false, "@x");
    }

    private void records() throws Exception {
        long producer = show(INIT_PRODUCER_ID, "{'transactionalId':null,'transactionTimeoutMs':1000}").get("producerId").asLong();
        String produce = "{'transactionalId':null,'acks':%d,'timeoutMs':9000,'topicData':[{'name':'%s','partitionData':[{'index':%d,'records':'%s'}]}]}";
        // The next, a repeat, a gap, the next, a later epoch that does not start over, one that does, and the earlier epoch.
        for (int[] stamp : new int[][] {{0, 0}, {0, 0}, {0, 4}, {0, 2}, {1, 4}, {1, 0}, {0, 4}})
            show(PRODUCE, produce, -1, "@", 0, batch(producer, stamp[0], stamp[1], 1, false));
        show(PRODUCE, produce, 2, "@", 0, batch(-1, -1, -1, 1, false));
        show(PRODUCE, produce, 1, "@", 2, batch(-1, -1, -1, 1, false));
        show(PRODUCE, produce, 1, "@x", 0, batch(-1, -1, -1, 1, false));
        show(PRODUCE, produce, 1, "@", 0, batch(-1, -1, -1, 500, false));
        show(PRODUCE, produce, 1, "@", 0, batch(-1, -1, -1, 1, true));
        String list = "{'replicaId':-1,'isolationLevel':0,'topics':[{'name':'%s','partitions':[{'partitionIndex':%d,'currentLeaderEpoch':-1,'timestamp':%d}]}]}";
        for (long time : new long[] {-2, -1, 0, 1001, 1003, 9000}) show(LIST_OFFSETS, list, "@", 0, time);
        show(LIST_OFFSETS, list, "@", 2, -1);
        show(LIST_OFFSETS, list, "@x", 0, -1);
        for (long offset : new long[] {0, 3, 6, 7}) fetch("@", 0, offset);
        fetch("@", 2, 0);
        fetch("@x", 0, 0);
        for (long offset : new long[] {7, 3, 1})
            show(DELETE_RECORDS, "{'timeoutMs':9000,'topics':[{'name':'@','partitions':[{'partitionIndex':0,'offset':%d}]}]}", offset);
        for (long offset : new long[] {2, 3}) fetch("@", 0, offset);
        show(LIST_OFFSETS, list, "@", 0, -2);
    }

    private void fetch(String topic, int partition, long offset) throws Exception {
        ApiMessage answer = ask(FETCH, "{'replicaId':-1,'maxWaitMs':1,'minBytes':1,'maxBytes':99999,'isolationLevel':0,'sessionId':0,'sessionEpoch':-1,"
                + "'forgottenTopicsData':[],'rackId':'','topics':[{'topic':'%s','partitions':[{'partition':%d,'currentLeaderEpoch':-1,"
                + "'fetchOffset':%d,'logStartOffset':-1,'partitionMaxBytes':99999}]}]}", topic, partition, offset);
        print(FETCH, answer);
        if (!(((FetchResponseData) answer).responses().get(0).partitions().get(0).records() instanceof MemoryRecords records)) return;
        records.batches().forEach(batch -> batch.ensureValid());
        for (var record : records.records())
            if (record.offset() >= offset) System.out.println(record.offset() + " " + record.timestamp() + " " + record.keySize() + " " + record.valueSize());
    }

    private void positions() throws Exception {
        show(FIND_COORDINATOR, "{'key':'@','keyType':0}");
        String asked = "{'groupId':'@','topics':[{'name':'@','partitionIndexes':[0,1]}]}";
        show(OFFSET_FETCH, asked);
        commit(-1, "", "@x", "");
        commit(-1, "", "@", "m".repeat(4097));
        commit(-1, "", "@", "a note");
        show(OFFSET_FETCH, asked);
        if (versions.get(OFFSET_FETCH) >= 2) show(OFFSET_FETCH, "{'groupId':'@','topics':null}");
        show(DESCRIBE_GROUPS, "{'groups':['@x']}");
    }

    private void commit(int generation, String member, String topic, String metadata) throws Exception {
        show(OFFSET_COMMIT, "{'groupId':'@','generationIdOrMemberEpoch':%d,'memberId':'%s','groupInstanceId':null,'retentionTimeMs':-1,'topics':[{'name':'%s',"
                + "'partitions':[{'partitionIndex':0,'committedOffset':4,'committedLeaderEpoch':-1,'committedMetadata':'%s'}]}]}", generation, member, topic, metadata);
    }

    private JsonNode join(String member, String instance, int timeout, String type) throws Exception {
        // The metadata is a subscription to no topic.
        return show(JOIN_GROUP, "{'groupId':'@','sessionTimeoutMs':%d,'rebalanceTimeoutMs':9000,'memberId':'%s','groupInstanceId':%s,'protocolType':'%s',"
                + "'protocols':[{'name':'range','metadata':'AAAAAAAA/////w=='}]}", timeout, member, instance, type);
    }

    private void members() throws Exception {
        join("", "null", 1, "consumer");
        join("stranger", "null", 9000, "consumer");
        JsonNode joined = join("", "null", 9000, "consumer");
        if (joined.get("errorCode").asInt() != 0) joined = join(joined.get("memberId").asText(), "null", 9000, "consumer");
        String member = joined.get("memberId").asText();
        join("", "null", 9000, "connect");
        commit(1, member, "@", "");
        String from = "{'groupId':'@','generationId':%d,'memberId':'%s','groupInstanceId':%s,'assignments':[{'memberId':'%2$s','assignment':'AQID'}]}";
        for (ApiKeys key : List.of(SYNC_GROUP, HEARTBEAT)) {
            show(key, from, 2, member, "null");
            show(key, from, 1, "stranger", "null");
            show(key, from, 1, member, "null");
        }
        commit(1, member, "@", "");
        commit(2, member, "@", "");
        commit(-1, "", "@", "");
        show(DESCRIBE_GROUPS, "{'groups':['@']}");
        show(LIST_GROUPS, "{'statesFilter':[],'typesFilter':[]}");
        show(DELETE_GROUPS, "{'groupsNames':['@']}");
        String leave = versions.get(LEAVE_GROUP) < 3 ? "{'groupId':'@','memberId':'%s'}" : "{'groupId':'@','members':[{'memberId':'%s','groupInstanceId':null}]}";
        for (String leaving : List.of("stranger", member)) show(LEAVE_GROUP, leave, leaving);
        show(DESCRIBE_GROUPS, "{'groups':['@']}");
    }

    private void deletions() throws Exception {
        for (String group : List.of("@", "@x"))
            show(OFFSET_DELETE, "{'groupId':'%s','topics':[{'name':'@','partitions':[{'partitionIndex':1}]}]}", group);
        for (int time = 0; time < 2; time++) show(DELETE_GROUPS, "{'groupsNames':['@']}");
        for (int time = 0; time < 2; time++) show(DELETE_TOPICS, "{'timeoutMs':9000,'topicNames':['@']}");
    }

    private static String batch(long producer, int epoch, int sequence, int valueBytes, boolean isDamaged) {
        ByteBuffer buffer = MemoryRecords.withIdempotentRecords(Compression.NONE, producer, (short) epoch, sequence,
                new SimpleRecord(1000 + sequence, new byte[0], new byte[valueBytes]), new SimpleRecord(1001 + sequence, (byte[]) null, null)).buffer();
        byte[] bytes = new byte[buffer.remaining()];
        buffer.get(bytes);
        if (isDamaged) bytes[bytes.length - 1] ^= 1;
        return Base64.getEncoder().encodeToString(bytes);
    }

    /** Kafka's broker hears of its controller's changes a moment later. */
    private static void settle() throws Exception {
        Thread.sleep(500);
    }

    /** In the fields, @ stands for this round's name. */
    private ApiMessage ask(ApiKeys key, String fields, Object... values) throws Exception {
        JsonNode request = JSON.readTree(String.format(fields, values).replace('\'', '"').replace("@", name));
        for (int tries = 0; ; tries++) {
            ApiMessage answer = line.ask(key, versions.get(key), request);
            if (tries == 100 || Line.json(answer, versions.get(key)).findValues("errorCode").stream().noneMatch(code -> NOT_READY.contains(code.asInt()))) return answer;
            settle();
        }
    }

    private JsonNode show(ApiKeys key, String fields, Object... values) throws Exception {
        return print(key, ask(key, fields, values));
    }

    private JsonNode print(ApiKeys key, ApiMessage answer) throws Exception {
        JsonNode fields = Line.json(answer, versions.get(key));
        String text = comparable(fields.deepCopy()).toString().replace(name, "@");
        System.out.println(key + " " + versions.get(key) + " " + text.replaceAll("test-[0-9a-f-]{36}", "MEMBER"));
        return fields;
    }

    /** With an error, the other fields mean nothing. Lists have no order, and those of groups have other tests' too. */
    private JsonNode comparable(JsonNode node) {
        if (node instanceof ObjectNode object) {
            object.remove(LEFT_OUT);
            if (object.path("errorCode").asInt() != 0) object.retain("errorCode");
            object.forEach(this::comparable);
        } else if (node instanceof ArrayNode array) {
            List<JsonNode> items = new ArrayList<>();
            for (JsonNode item : array)
                if (item.path("groupId").asText(name).startsWith(name)) items.add(comparable(item));
            items.sort(Comparator.comparing(JsonNode::toString));
            array.removeAll().addAll(items);
        }
        return node;
    }
}
