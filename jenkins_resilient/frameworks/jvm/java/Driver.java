package jenkinsresilient;

import java.util.List;

/** Runs units with one test framework. A driver is compiled only for a project that has its framework. */
interface Driver {
    /** Whether the class may hold tests of this framework. */
    boolean takes(Class<?> type);

    /** Runs the tests that the tracker admits, and tells it of them. */
    void run(List<Unit> units) throws Exception;
}
