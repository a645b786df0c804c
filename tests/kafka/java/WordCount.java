import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/** Takes "ADDRESS NAME INPUT OUTPUT STATE_DIRECTORY", and counts until it is told to stop. */
public final class WordCount {
    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(arguments[2]).flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word).count().toStream().mapValues(count -> count.toString()).to(arguments[3]);
        KafkaStreams streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
                "bootstrap.servers", arguments[0], "application.id", arguments[1], "state.dir", arguments[4],
                "default.key.serde", Serdes.StringSerde.class, "default.value.serde", Serdes.StringSerde.class,
                "commit.interval.ms", 100, "repartition.purge.interval.ms", 100,
                "session.timeout.ms", 6000, "heartbeat.interval.ms", 500)));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
