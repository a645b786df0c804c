import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Connectors from the lines of a file, and to one. They know their places only from the broker. */
public final class Lines {
    private static final Map<String, String> THE_FILE = Map.of("file", "only");

    public static final class Source extends SourceConnector {
        private Map<String, String> settings;

        public void start(Map<String, String> given) { settings = given; }
        public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
        public Class<? extends Task> taskClass() { return Reading.class; }
        public ConfigDef config() { return new ConfigDef(); }
        public String version() { return "1"; }
        public void stop() {}
    }

    public static final class Sink extends SinkConnector {
        private Map<String, String> settings;

        public void start(Map<String, String> given) { settings = given; }
        public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
        public Class<? extends Task> taskClass() { return Writing.class; }
        public ConfigDef config() { return new ConfigDef(); }
        public String version() { return "1"; }
        public void stop() {}
    }

    public static final class Reading extends SourceTask {
        private Map<String, String> settings;
        private int next;

        public void start(Map<String, String> given) {
            settings = given;
            Map<String, Object> stored = context.offsetStorageReader().offset(THE_FILE);
            next = stored == null ? 0 : ((Number) stored.get("next")).intValue();
        }

        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(50);
            List<SourceRecord> records = new ArrayList<>();
            try {
                for (List<String> lines = Files.readAllLines(Path.of(settings.get("file"))); next < lines.size(); next++)
                    records.add(new SourceRecord(THE_FILE, Map.of("next", next + 1), settings.get("topic"), Schema.STRING_SCHEMA, lines.get(next)));
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
            return records;
        }

        public String version() { return "1"; }
        public void stop() {}
    }

    public static final class Writing extends SinkTask {
        private Path file;

        public void start(Map<String, String> given) { file = Path.of(given.get("file")); }

        public void put(Collection<SinkRecord> records) {
            try {
                Files.write(file, records.stream().map(record -> (String) record.value()).toList(), StandardOpenOption.APPEND);
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        }

        public String version() { return "1"; }
        public void stop() {}
    }
}
