package shop;

class OptionsTest {
    @org.junit.jupiter.api.Test
    void areMavens() {
        assert Boolean.getBoolean("from.jvm.config") && System.getProperty("from.argLine") == null;
    }
}
