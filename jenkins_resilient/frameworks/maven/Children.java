package jenkinsresilient;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The processes that Maven has started. spring-boot:stop, for one, returns while its server still has the port. */
final class Children {
    private static final long MOST_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final long PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

    /** Those that have outlasted one wait, and are not waited for again. */
    private final Set<Object> lasting = new HashSet<>();

    /** Java 8 cannot list them. */
    private static Set<Object> running() {
        try {
            Class<?> handle = Class.forName("java.lang.ProcessHandle");
            Object maven = handle.getMethod("current").invoke(null);
            return ((Stream<?>) handle.getMethod("descendants").invoke(maven)).collect(Collectors.toSet());
        } catch (ReflectiveOperationException absent) {
            return new HashSet<>();
        }
    }

    void awaitEnd() {
        Set<Object> awaited = running();
        awaited.removeAll(lasting);
        long began = System.nanoTime();
        while (!awaited.isEmpty() && System.nanoTime() - began < MOST_NANOS) {
            LockSupport.parkNanos(PAUSE_NANOS);
            awaited.retainAll(running());
        }
        lasting.addAll(awaited);
    }
}
