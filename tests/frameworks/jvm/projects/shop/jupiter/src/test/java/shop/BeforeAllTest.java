package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

class BeforeAllTest {
    @BeforeAll
    static void connect() {
        Script.run("connect", true);
    }

    @Test
    void queries() {}
}
