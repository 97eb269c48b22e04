package jenkinsresilient;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.List;
import java.util.Properties;

/** Sets this JVM up as Surefire's ForkedBooter would, and makes the project's own provider for some of its classes. */
final class Surefire {
    private static final String BOOTER = "org.apache.maven.surefire.booter.";

    final Properties settings;
    final ClassLoader tests;

    private final ClassLoader system = ClassLoader.getSystemClassLoader();
    private final ClassLoader providers;
    private final Object startup;
    private final PrintStream out = System.out;
    private final PrintStream err = System.err;

    Surefire(Job job) throws Exception {
        Properties given = load(job, "system.properties");
        given.stringPropertyNames().forEach(name -> System.setProperty(name, given.getProperty(name)));
        if (job.has("user.dir")) {
            System.setProperty("user.dir", job.get("user.dir"));
        }
        settings = load(job, "booter.properties");
        settings.keySet().removeIf(name -> name.toString().startsWith("tc."));
        settings.setProperty("reportsDirectory", job.folder.resolve("reports").toString());
        settings.setProperty("rerunFailingTestsCount", "0");
        // Under skipAfterFailureCount, JUnit 4 would drop the tests after a flake without a word.
        settings.setProperty("failFastCount", "0");

        Object reader = reader(settings);
        Object renamed = Mirror.ask(reader, "getStartupConfiguration");
        startup = renamed != null ? renamed : Mirror.call(reader, "getProviderConfiguration");
        Object paths = Mirror.call(startup, "getClasspathConfiguration");
        boolean manifestOnly = (Boolean) Mirror.call(startup, "isManifestOnlyJarRequestedAndUsable");
        // Early versions give the provider a class loader of its own.
        ClassLoader own = (ClassLoader) Mirror.ask(paths, "createForkingTestClassLoader", manifestOnly);
        tests = own == null ? system : own;
        providers = own == null ? system : (ClassLoader) Mirror.call(paths, "createSurefireClassLoader", own);
        if (!Boolean.FALSE.equals(Mirror.ask(paths, "isClassPathConfig"))) {
            if (manifestOnly) {
                Mirror.ask(paths, "trickClassPathWhenManifestOnlyClasspath");
            }
            Mirror.call(startup, "writeSurefireTestClasspathProperty");
        }
        tests.setDefaultAssertionStatus(Boolean.parseBoolean(settings.getProperty("enableAssertions")));
        Thread.currentThread().setContextClassLoader(tests);
    }

    private static Properties load(Job job, String name) throws IOException {
        Properties properties = new Properties();
        Path file = Paths.get(job.get("capture"), name);
        if (Files.exists(file)) {
            try (InputStream stream = Files.newInputStream(file)) {
                properties.load(stream);
            }
        }
        properties.replaceAll((key, value) -> value.toString().replace(job.get("mark"), job.get("fork")));
        return properties;
    }

    private Object reader(Properties properties) throws Exception {
        ByteArrayOutputStream text = new ByteArrayOutputStream();
        properties.store(text, null);
        Class<?> type = system.loadClass(BOOTER + "BooterDeserializer");
        return Mirror.make(type, new ByteArrayInputStream(text.toByteArray()));
    }

    boolean uses(String provider) {
        return settings.getProperty("providerConfiguration").endsWith(provider);
    }

    /** Whether a test can be named by a regular expression, as it can since 2.19. */
    boolean filtersByPattern() {
        return !Mirror.existing(
                        system,
                        "org.apache.maven.surefire.api.testset.TestListResolver",
                        "org.apache.maven.surefire.testset.TestListResolver")
                .isEmpty();
    }

    /** `methods` is a regular expression, or null to keep the project's own selection. */
    Object provider(List<String> classes, String methods, Reporter reporter) throws Exception {
        Properties narrowed = (Properties) settings.clone();
        for (int i = 0; i < classes.size(); i++) {
            narrowed.setProperty("tc." + i, classes.get(i));
        }
        if (methods != null) {
            narrowed.setProperty("requestedTest", "%regex[.*#" + methods + "]");
        }
        Object configuration = Mirror.call(reader(narrowed), "deserialize");
        Class<?> type = system.loadClass(BOOTER + "ProviderFactory");
        Object factory = type.getConstructors()[0].getParameterCount() == 4
                ? Mirror.make(type, startup, configuration, tests, reporter.factory(providers))
                : Mirror.make(type, startup, configuration, providers, tests, reporter.factory(providers));
        // As for forkCount=0, where the provider expects no commands from Maven.
        return Mirror.get(Mirror.call(factory, "createProvider", false), "providerInOtherClassLoader");
    }

    void invoke(Object provider) throws Exception {
        try {
            Mirror.call(provider, "invoke", (Object) null);
        } finally {
            System.setOut(out);
            System.setErr(err);
        }
    }
}
