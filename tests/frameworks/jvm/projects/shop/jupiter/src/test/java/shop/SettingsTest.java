package shop;

import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import shop.core.Script;

class SettingsTest {
    @Test
    void hasTheProjectsConfiguration() {
        String fork = System.getProperty("fork", System.getProperty("org.gradle.test.worker"));
        Script.ran("fork " + fork + " " + System.getProperty("flavour"));
        assertEquals("two words", System.getProperty("from.argLine"));
        assertEquals("yes", System.getenv("FROM_POM"));
        assertNull(System.getenv("UNWANTED"));
        assertTrue(System.getProperty("user.dir").endsWith("work place"));
        assertTrue(SettingsTest.class.desiredAssertionStatus());
        if (System.getProperty("basedir") != null) {
            assertEquals("schema_" + fork, System.getProperty("schema"));
            assertTrue(System.getProperty("java.class.path").contains("test-classes"));
        }
    }

    @Test
    @Tag("slow")
    void inAnExcludedGroup() {
        fail();
    }
}
