package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

@TestMethodOrder(MethodOrderer.MethodName.class)
class DyingTest {
    @Test
    void before() {}

    @Test
    void exits() {
        if (Script.ATTEMPT == 1 || Script.ATTEMPT > 1 && Script.BROKEN) {
            System.exit(0);
        }
    }

    @Test
    void later() {}
}
