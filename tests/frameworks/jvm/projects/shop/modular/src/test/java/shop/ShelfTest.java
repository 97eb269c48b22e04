package shop;

import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import shop.core.Script;

class ShelfTest {
    @ParameterizedTest
    @ValueSource(ints = {1, 2})
    void holds(int count) {
        Assertions.assertEquals("shop.modular", Shelf.class.getModule().getName());
        Script.run("holds " + count, count == 1);
    }

    @Nested
    @DisplayName("when full")
    class Full {
        @Test
        void sags() {}
    }
}
