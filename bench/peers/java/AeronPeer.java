import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Subscription;
import io.aeron.archive.Archive;
import io.aeron.archive.ArchiveThreadingMode;
import io.aeron.archive.ArchivingMediaDriver;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.status.RecordingPos;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.FragmentHandler;
import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.util.concurrent.CompletableFuture;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Takes "sync|default SECONDS 0" a line, and answers each in JSON. The reader replays the live
 * recording, so that like the other systems' readers it gets only what is stored. "ipc SECONDS RATE"
 * measures plain IPC, which stores nothing, with both ends spinning.
 */
public final class AeronPeer {
    private static final String CHANNEL = "aeron:ipc?term-length=64m";

    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            String[] words = line.split(" ");
            if (words[0].equals("ipc")) {
                System.out.println(measureIpc(new Trial(Long.parseLong(words[1]), Long.parseLong(words[2]), true)));
                continue;
            }
            int level = words[0].equals("sync") ? 1 : 0;
            MediaDriver.Context driver = driverContext();
            Archive.Context archive = new Archive.Context().archiveDir(new File(arguments[0]))
                    .controlChannelEnabled(false).replicationChannel("aeron:udp?endpoint=127.0.0.1:0")
                    .archiveClientContext(new AeronArchive.Context().controlResponseChannel("aeron:ipc"))
                    .threadingMode(ArchiveThreadingMode.DEDICATED).fileIoMaxLength(8 << 20)
                    .fileSyncLevel(level).catalogFileSyncLevel(level);
            String result;
            try (var server = ArchivingMediaDriver.launch(driver, archive);
                    var aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(driver.aeronDirectoryName()));
                    var client = AeronArchive.connect(new AeronArchive.Context().aeron(aeron)
                            .controlRequestChannel("aeron:ipc").controlResponseChannel("aeron:ipc"))) {
                result = measure(aeron, client, new Trial(Long.parseLong(words[1]), 0));
            }
            archive.deleteDirectory();
            System.out.println(result);
        }
    }

    private static MediaDriver.Context driverContext() {
        return new MediaDriver.Context()
                .aeronDirectoryName("/dev/shm/runnel-aeron-" + ProcessHandle.current().pid())
                .threadingMode(ThreadingMode.SHARED).termBufferSparseFile(false)
                .dirDeleteOnStart(true).dirDeleteOnShutdown(true);
    }

    private static FragmentHandler checkerFor(Trial trial) {
        byte[] received = new byte[Trial.RECORD_BYTES];
        return (buffer, offset, length, header) -> {
            buffer.getBytes(offset, received);
            trial.check(received);
        };
    }

    private static String measureIpc(Trial trial) throws Exception {
        MediaDriver.Context driver = driverContext();
        try (var server = MediaDriver.launch(driver);
                var aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(driver.aeronDirectoryName()));
                var subscription = aeron.addSubscription(CHANNEL, 1001);
                var publication = aeron.addExclusivePublication(CHANNEL, 1001)) {
            while (!publication.isConnected()) Thread.sleep(1);
            UnsafeBuffer sent = new UnsafeBuffer(0, 0);
            FragmentHandler handler = checkerFor(trial);
            // On a thread of its own, since the trial keeps that to one core.
            return CompletableFuture.supplyAsync(() -> trial.run(value -> {
                sent.wrap(value);
                while (publication.offer(sent) < 0) Thread.onSpinWait();
            }, () -> {}, () -> subscription.poll(handler, 10)), task -> new Thread(task).start()).join();
        }
    }

    private static String measure(Aeron aeron, AeronArchive archive, Trial trial) throws Exception {
        try (ExclusivePublication publication = archive.addRecordedExclusivePublication(CHANNEL, 1001)) {
            int counter;
            while ((counter = RecordingPos.findCounterIdBySession(aeron.countersReader(), publication.sessionId(), archive.archiveId())) < 0) {
                Thread.sleep(1);
            }
            long recording = RecordingPos.getRecordingId(aeron.countersReader(), counter);
            try (Subscription replay = archive.replay(recording, 0, Long.MAX_VALUE, CHANNEL, 1002)) {
                while (!replay.isConnected()) Thread.sleep(1);
                UnsafeBuffer sent = new UnsafeBuffer(0, 0);
                FragmentHandler handler = checkerFor(trial);
                // Spinning would take the cores that the archive needs.
                IdleStrategy writerIdle = new BackoffIdleStrategy(1, 1, 50_000, 1_000_000);
                IdleStrategy readerIdle = new BackoffIdleStrategy(1, 1, 50_000, 1_000_000);
                return trial.run(value -> {
                    sent.wrap(value);
                    for (writerIdle.reset(); publication.offer(sent) < 0; ) writerIdle.idle();
                }, () -> {}, () -> readerIdle.idle(replay.poll(handler, 10_000)));
            }
        }
    }
}
