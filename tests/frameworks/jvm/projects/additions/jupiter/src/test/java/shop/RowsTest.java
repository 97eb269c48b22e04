package shop;

import org.junit.jupiter.params.*;
import org.junit.jupiter.params.provider.*;
import shop.core.Script;

class RowsTest {
    static Object[] rows() {
        return Script.ATTEMPT == 1 ? new Object[] {"bad", "good"} : new Object[] {"good", "bad"};
    }

    @ParameterizedTest(name = "row {index}")
    @MethodSource("rows")
    void moves(String row) {
        assert row.equals("good");
    }

    @ParameterizedTest(name = "row {index}")
    @ValueSource(booleans = {true, false})
    void stays(boolean flaky) {
        assert flaky && Script.ATTEMPT > 1;
    }
}
