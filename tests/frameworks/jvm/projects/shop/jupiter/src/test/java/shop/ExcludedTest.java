package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

class ExcludedTest {
    @Test
    void excluded() {
        Script.run("excluded", true);
    }
}
