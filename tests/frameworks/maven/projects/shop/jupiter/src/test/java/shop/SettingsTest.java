package shop;

import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import shop.core.Script;

class SettingsTest {
    @Test
    void hasTheProjectsConfiguration() {
        Script.ran("fork " + System.getProperty("fork") + " " + System.getProperty("flavour"));
        assertEquals("two words", System.getProperty("from.argLine"));
        assertEquals("schema_" + System.getProperty("fork"), System.getProperty("schema"));
        assertEquals("yes", System.getenv("FROM_POM"));
        assertNull(System.getenv("UNWANTED"));
        assertTrue(System.getProperty("user.dir").endsWith("work place"));
        assertTrue(System.getProperty("java.class.path").contains("test-classes"));
        assertTrue(System.getProperty("basedir").endsWith("jupiter"));
        assertTrue(SettingsTest.class.desiredAssertionStatus());
    }

    @Test
    @Tag("slow")
    void inAnExcludedGroup() {
        fail();
    }
}
