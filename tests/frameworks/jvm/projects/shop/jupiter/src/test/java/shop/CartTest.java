package shop;

import java.util.stream.Stream;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.*;
import shop.core.Script;

@DisplayName("The cart")
class CartTest extends BaseTest {
    @Test
    @DisplayName("same name")
    void adds() {
        System.out.println("adding café");
        Script.run("adds", false);
        Thread.currentThread().interrupt();
    }

    @Test
    @DisplayName("same name")
    void adds(TestInfo overloaded) {
        System.err.println("adding twice");
        Script.run("adds(TestInfo)", true);
    }

    @ParameterizedTest
    @ValueSource(strings = {"apple", "pear", "plum"})
    void weighs(String fruit) {
        Script.run("weighs " + fruit, fruit.equals("pear"));
    }

    static Stream<String> colours() {
        return Script.ATTEMPT <= 1 ? Stream.of("red", "blue") : Stream.of("blue", "red");
    }

    @ParameterizedTest
    @MethodSource("colours")
    void shuffled(String colour) {
        Script.run("shuffled " + colour, colour.equals("red"));
    }

    @TestFactory
    Stream<DynamicTest> made() {
        return Stream.of(1, 2).map(n -> DynamicTest.dynamicTest("twin", () -> Script.run("made " + n, n == 2)));
    }

    @Test
    @Disabled("not yet")
    void disabled() {}

    @Test
    void skipsAfterFailing() {
        Assumptions.assumeTrue(Script.BROKEN && Script.ATTEMPT <= 1);
        Script.run("skipsAfterFailing", true);
    }

    @Nested
    class WhenEmptyTest {
        @Test
        void adds() {
            Script.run("nested adds", true);
        }
    }
}
