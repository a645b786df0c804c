import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Takes "sync|default SECONDS RATE [CODEC FILE]" a line, and answers each in JSON. It stays up, and so warm. */
public final class KafkaPeer {
    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                String[] words = line.split(" ", 5);
                String topic = UUID.randomUUID().toString();
                Map<String, String> settings = words[0].equals("sync") ? Map.of("flush.messages", "1") : Map.of();
                admin.createTopics(List.of(new NewTopic(topic, 1, (short) 1).configs(settings))).all().get();
                Trial trial = new Trial(Long.parseLong(words[1]), Long.parseLong(words[2]));
                if (words.length > 3) trial.lines = Files.readAllLines(Path.of(words[4])).stream().map(String::getBytes).toArray(byte[][]::new);
                String result = measure(arguments[0], topic, trial, Long.parseLong(words[2]), words.length > 3 ? words[3] : "none");
                admin.deleteTopics(List.of(topic)).all().get();
                System.out.println(result);
            }
        }
    }

    private static void exitOnFailure(RecordMetadata sent, Exception failure) {
        if (failure == null) return;
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private static String measure(String broker, String topic, Trial trial, long rate, String codec) throws Exception {
        Map<String, Object> writing = Map.of("bootstrap.servers", broker, "acks", "all",
                "batch.size", rate > 0 ? 16_384 : 1_000_000, "linger.ms", rate > 0 ? 0 : 10,
                "buffer.memory", 64L << 20, "send.buffer.bytes", -1, "compression.type", codec, "compression.zstd.level", 1);
        Map<String, Object> reading = Map.of("bootstrap.servers", broker, "max.poll.records", 20_000,
                "max.partition.fetch.bytes", 8 << 20, "receive.buffer.bytes", -1);
        try (var producer = new KafkaProducer<>(writing, new ByteArraySerializer(), new ByteArraySerializer());
                var consumer = new KafkaConsumer<>(reading, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            // One record ahead of the clock, so that connections and metadata are ready.
            producer.send(new ProducerRecord<>(topic, new byte[0])).get();
            TopicPartition partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            while (consumer.poll(Duration.ofSeconds(1)).isEmpty()) continue;

            return trial.run(value -> producer.send(new ProducerRecord<>(topic, 0, null, value), KafkaPeer::exitOnFailure), producer::flush,
                    () -> consumer.poll(Duration.ofMillis(100)).forEach(record -> trial.check(record.value())));
        }
    }
}
