package jenkinsresilient;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;

/** Has the project's own Surefire, which is on the class path, say which tests its groups and patterns select. */
final class Surefire {
    private static final String PACKAGE = "org.apache.maven.surefire.";

    /** What Surefire would have told its fork. It is empty under Gradle. */
    final Map<String, String> settings;

    private Object request;

    Surefire(Job job) {
        settings = job.map("surefire");
    }

    /** Surefire's TestRequest. */
    private Object request() throws Exception {
        if (request == null) {
            Properties properties = new Properties();
            properties.putAll(settings);
            ByteArrayOutputStream text = new ByteArrayOutputStream();
            properties.store(text, null);
            Object reader = Class.forName(PACKAGE + "booter.BooterDeserializer")
                    .getConstructor(InputStream.class)
                    .newInstance(new ByteArrayInputStream(text.toByteArray()));
            request = Mirror.call(Mirror.call(reader, "deserialize"), "getTestSuiteDefinition");
        }
        return request;
    }

    /** Whether -Dtest and the like leave this method in. */
    boolean selects(String className, String method) {
        if (!settings.getOrDefault("requestedTest", "").contains("#")) {
            return true;
        }
        try {
            Object resolver = Mirror.call(request(), "getTestListResolver");
            return (Boolean) resolver.getClass()
                    .getMethod("shouldRun", String.class, String.class)
                    .invoke(resolver, className.replace('.', '/') + ".class", method);
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    /** JUnit 4's filter for the categories, or null if there are none. */
    Object categoryFilter() throws Exception {
        if ((settings.getOrDefault("groups", "") + settings.getOrDefault("excludegroups", "")).trim().isEmpty()) {
            return null;
        }
        Object factory = Class.forName(PACKAGE + "common.junit48.FilterFactory")
                .getConstructor(ClassLoader.class)
                .newInstance(ClassLoader.getSystemClassLoader());
        return Mirror.call(factory, "createGroupFilter", settings);
    }

    /** Its provider for the JUnit Platform, which is asked for its filters and parameters and never run. */
    Object platformProvider() throws Exception {
        Constructor<?> maker = Arrays.stream(Class.forName(settings.get("providerConfiguration")).getConstructors())
                .filter(each -> each.getParameterCount() == 1)
                .findFirst()
                .get();
        ClassLoader loader = ClassLoader.getSystemClassLoader();
        return maker.newInstance(Proxy.newProxyInstance(loader, maker.getParameterTypes(), (self, method, given) -> {
            switch (method.getName()) {
                case "getProviderProperties":
                    return settings;
                case "getTestRequest":
                    return request();
                case "getTestClassLoader":
                    return loader;
                case "getScanResult":
                    String scan = method.getReturnType().getName().replace("ScanResult", "DefaultScanResult");
                    return Class.forName(scan).getMethod("from", Map.class).invoke(null, settings);
                case "isInsideFork":
                    return false;
                default:
                    throw new UnsupportedOperationException("jr does not know this Surefire's " + method.getName());
            }
        }));
    }
}
