import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.SplittableRandom;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.util.Collector;

/**
 * Counts the updates of many keys in RocksDB, with the phases of the state benchmark, and answers with their rates as a
 * line of JSON. The arguments are those of {@link Job}. The file of inputs has the number of keys, the nanoseconds of a
 * phase, and the parallelism.
 */
public final class StateJob {
    private static final int PAYLOAD_BYTES = 80;
    private static final PrintStream REPLIES = System.out;

    public static void main(String[] args) {
        System.setOut(System.err); // Flink logs to standard output.
        try {
            String[] inputs = Files.readString(Path.of(args[1])).split(" ");
            Configuration settings = new Configuration();
            for (int i = 2; i < args.length; i++) {
                String[] pair = args[i].split("=", 2);
                settings.addAll(Configuration.fromMap(Map.of(pair[0], pair[1])));
            }
            StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(settings);
            env.setParallelism(Integer.parseInt(inputs[2]));
            env.addSource(new Keys(Long.parseLong(inputs[0]), Long.parseLong(inputs[1])), Types.STRING)
                    .keyBy(key -> key, Types.STRING)
                    .process(new Counter(), Types.STRING)
                    .sinkTo(new DiscardingSink<>());
            env.execute();
            Runtime.getRuntime().halt(0);
        } catch (Throwable e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private interface Ranks {
        long next();
    }

    @SuppressWarnings("deprecation")
    private static final class Keys implements SourceFunction<String> {
        private final long keys;
        private final long phaseNanos;
        private long emitted;

        Keys(long keys, long phaseNanos) {
            this.keys = keys;
            this.phaseNanos = phaseNanos;
        }

        @Override
        public void run(SourceContext<String> out) {
            SplittableRandom random = new SplittableRandom(1);
            Ranks uniform = () -> random.nextLong(keys);
            Ranks zipf = () -> (long) Math.pow(keys, random.nextDouble()) - 1;

            double fillRate = emit(out, () -> emitted, keys, Long.MAX_VALUE);
            emit(out, uniform, Long.MAX_VALUE, phaseNanos / 2);
            double uniformRate = emit(out, uniform, Long.MAX_VALUE, phaseNanos);
            emit(out, zipf, Long.MAX_VALUE, phaseNanos / 2);
            double zipfRate = emit(out, zipf, Long.MAX_VALUE, phaseNanos);
            REPLIES.println(String.format("{\"Fill\":%s,\"Uniform\":%s,\"Zipf\":%s,\"Updates\":%s}",
                    fillRate, uniformRate, zipfRate, emitted));
        }

        /** Emits keys until there are enough or the time is up, and returns their rate. */
        private double emit(SourceContext<String> out, Ranks ranks, long count, long nanos) {
            long began = System.nanoTime();
            long n = 0;
            for (; n < count && (n % 256 != 0 || System.nanoTime() - began < nanos); n++) {
                String key = "user-" + (1_000_000_000L + ranks.next() * 1_000_000_007L % keys);
                synchronized (out.getCheckpointLock()) {
                    out.collect(key);
                    emitted++;
                }
            }
            return n * 1e9 / (System.nanoTime() - began);
        }

        @Override
        public void cancel() {}
    }

    private static final class Counter extends KeyedProcessFunction<String, String, String> {
        private transient ValueState<Tuple2<Long, byte[]>> accounts;
        private transient SplittableRandom random;

        @Override
        public void open(OpenContext context) {
            random = new SplittableRandom();
            accounts = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("accounts", Types.TUPLE(Types.LONG, Types.PRIMITIVE_ARRAY(Types.BYTE))));
        }

        @Override
        public void processElement(String key, Context context, Collector<String> out) throws Exception {
            Tuple2<Long, byte[]> account = accounts.value();
            if (account == null) {
                account = Tuple2.of(0L, new byte[PAYLOAD_BYTES]);
                random.nextBytes(account.f1);
            }
            account.f0++;
            accounts.update(account);
        }
    }
}
