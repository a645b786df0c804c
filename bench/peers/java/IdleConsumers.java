import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Takes "ADDRESS COUNT". Consumers at their defaults follow an empty topic, in groups of 10. It prints once each has a partition. */
public final class IdleConsumers {
    private static final int GROUP_SIZE = 10;

    public static void main(String[] arguments) throws Exception {
        String topic = UUID.randomUUID().toString();
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.createTopics(List.of(new NewTopic(topic, GROUP_SIZE, (short) 1))).all().get();
        }
        AtomicIntegerArray held = new AtomicIntegerArray(Integer.parseInt(arguments[1]));
        for (int index = 0; index < held.length(); index++) {
            int own = index;
            Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "group.id", topic + own / GROUP_SIZE);
            var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
            new Thread(() -> {
                for (consumer.subscribe(List.of(topic)); ; held.set(own, consumer.assignment().size())) consumer.poll(Duration.ofSeconds(2));
            }).start();
        }
        while (IntStream.range(0, held.length()).anyMatch(index -> held.get(index) != 1)) Thread.sleep(100);
        System.out.println("{}");
    }
}
