import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** The work of runnel bench: one thread writes numbered records, and another checks each one. */
final class Trial {
    static final int RECORD_BYTES = 100;
    private static final long MOST_RECORDS = 20_000_000;
    private static final int SLICES = 16_384;

    private final byte[] noise = new byte[SLICES + RECORD_BYTES];
    private final long nanos;
    private final long rate;
    private final long spinNanos;
    private final long[] latencies;
    /** With any, they are the values, over and over. */
    byte[][] lines;
    private volatile long start;
    private volatile long written = -1;
    private long checked;
    private long lastRead;

    /** A rate of 0 is as fast as possible. */
    Trial(long seconds, long rate) {
        this(seconds, rate, false);
    }

    Trial(long seconds, long rate, boolean spins) {
        this.spinNanos = spins ? 300_000 : 0;
        this.nanos = seconds * 1_000_000_000;
        this.rate = rate;
        this.latencies = new long[(int) (seconds * rate)];
        new Random(1).nextBytes(noise);
    }

    /** Calls poll, which must pass what it reads to check(), until all that send took has come. */
    String run(Consumer<byte[]> send, Runnable flush, Runnable poll) {
        if (spinNanos > 0) keepToCore(0);
        start = System.nanoTime() + (spinNanos > 0 ? 200_000_000 : 0);
        CompletableFuture<Void> writer = CompletableFuture.runAsync(() -> write(send, flush), task -> new Thread(task).start());
        while (checked != written && !writer.isCompletedExceptionally()) {
            long before = checked;
            poll.run();
            if (checked > before) lastRead = System.nanoTime();
        }
        writer.join();
        Arrays.sort(latencies);
        return String.format(Locale.ROOT, "{\"records_per_second\": %f, \"latency_us\": {\"p50\": %f, \"p99\": %f}}",
                checked * 1e9 / (lastRead - start), percentile(50), percentile(99));
    }

    void check(byte[] value) {
        int slice = sliceOf(checked);
        boolean sound = lines != null ? Arrays.equals(value, lines[(int) (checked % lines.length)])
                : ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN).getLong() == checked
                        && Arrays.equals(value, 8, value.length, noise, slice + 8, slice + RECORD_BYTES);
        if (!sound) {
            throw new IllegalStateException("record " + checked + " is not what was written");
        }
        if (rate > 0) latencies[(int) checked] = System.nanoTime() - intended(checked);
        checked++;
    }

    private void write(Consumer<byte[]> send, Runnable flush) {
        if (spinNanos > 0) keepToCore(1);
        byte[] value = new byte[RECORD_BYTES];
        ByteBuffer view = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
        long number = 0;
        for (; number < (rate > 0 ? latencies.length : MOST_RECORDS); number++) {
            if (rate == 0 && number % 256 == 0 && System.nanoTime() - start > nanos) break;
            System.arraycopy(noise, sliceOf(number), value, 0, RECORD_BYTES);
            view.putLong(0, number);
            while (rate > 0 && System.nanoTime() < intended(number)) LockSupport.parkNanos(intended(number) - spinNanos - System.nanoTime());
            send.accept(lines != null ? lines[(int) (number % lines.length)] : value);
        }
        flush.run();
        written = number;
    }

    private static void keepToCore(int core) {
        try {
            String thread = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
            new ProcessBuilder("taskset", "-pc", String.valueOf(core), thread).start().waitFor();
        } catch (IOException | InterruptedException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private static int sliceOf(long number) {
        return (int) (number * 131 % SLICES);
    }

    private long intended(long number) {
        return start + number * 1_000_000_000 / rate;
    }

    private double percentile(int percent) {
        return rate == 0 ? 0 : latencies[latencies.length * percent / 100] / 1e3;
    }
}
