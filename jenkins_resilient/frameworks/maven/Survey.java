package jenkinsresilient;

import java.lang.annotation.Annotation;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Looks at classes without running them: what ties TestNG's tests together, and which methods can run alone. */
final class Survey {
    private static final String TESTNG = "org.testng.annotations.";
    private static final List<String> OFF = Arrays.asList("org.junit.jupiter.api.Disabled", "org.junit.Ignore");

    private final Job job;
    private final Journal journal;
    private final Surefire surefire;

    Survey(Job job, Journal journal, Surefire surefire) {
        this.job = job;
        this.journal = journal;
        this.surefire = surefire;
    }

    private static List<Method> methods(Class<?> type) {
        List<Method> all = new ArrayList<>(Arrays.asList(type.getMethods()));
        for (Class<?> each = type; each != null; each = each.getSuperclass()) {
            all.addAll(Arrays.asList(each.getDeclaredMethods()));
        }
        return all;
    }

    /** Its TestNG annotations whose simple names match. */
    private static List<Annotation> marks(AnnotatedElement element, String names) {
        List<Annotation> found = new ArrayList<>();
        for (Annotation annotation : element.getAnnotations()) {
            String name = annotation.annotationType().getName();
            if (name.startsWith(TESTNG) && name.substring(TESTNG.length()).matches(names)) {
                found.add(annotation);
            }
        }
        return found;
    }

    private static boolean marked(Class<?> type, String names) {
        return methods(type).stream().anyMatch(method -> !marks(method, names).isEmpty());
    }

    /** TestNG reports a method such as @BeforeClass just as it reports a test. */
    static boolean configures(ClassLoader loader, String owner, String name) {
        return Mirror.existing(loader, owner).stream()
                .flatMap(type -> methods(type).stream())
                .anyMatch(method -> method.getName().equals(name) && !marks(method, "(Before|After).*").isEmpty());
    }

    /** Whether the source switches the test off, so that no earlier failure can be why it was skipped. */
    static boolean disabled(ClassLoader loader, String owner, String name) {
        try {
            for (Class<?> type : Mirror.existing(loader, owner)) {
                for (Class<?> each = type; each != null; each = each.getEnclosingClass()) {
                    if (isOff(each)) {
                        return true;
                    }
                }
                List<Method> namesakes = methods(type);
                namesakes.removeIf(method -> !method.getName().equals(name));
                return !namesakes.isEmpty() && namesakes.stream().allMatch(Survey::isOff);
            }
        } catch (LinkageError broken) {
            return false;
        }
        return false;
    }

    private static boolean isOff(AnnotatedElement element) {
        return Arrays.stream(element.getAnnotations())
                .anyMatch(annotation -> OFF.contains(annotation.annotationType().getName()));
    }

    void run() throws Exception {
        for (int unit = 0; unit < job.units.size(); unit++) {
            try {
                List<Class<?>> types = Mirror.existing(surefire.tests, job.units.get(unit).toArray(new String[0]));
                types.removeIf(type -> Modifier.isAbstract(type.getModifiers()));
                for (Class<?> type : types) {
                    examine(unit, type);
                }
                if (types.size() == 1 && job.get("survey").equals("methods") && surefire.filtersByPattern()) {
                    for (String name : list(types.get(0))) {
                        journal.note("method", unit, Json.object("owner", types.get(0).getName(), "method", name));
                    }
                }
            } catch (LinkageError broken) {
                continue; // Its own job will meet the error and report it.
            }
        }
    }

    private void examine(int unit, Class<?> type) throws Exception {
        List<Annotation> tests = marks(type, "Test");
        methods(type).forEach(method -> tests.addAll(marks(method, "Test")));
        boolean hooks = marked(type, "(Before|After)(Suite|Test)");
        // A class of hooks alone is there to serve the other classes.
        boolean shared = hooks && tests.isEmpty() || marked(type, "(Before|After)Groups");
        boolean ordered = false;
        for (Annotation test : tests) {
            shared |= ((String[]) Mirror.call(test, "dependsOnGroups")).length > 0;
            for (String name : (String[]) Mirror.call(test, "dependsOnMethods")) {
                ordered = true;
                shared |= name.contains(".") && !name.contains("*") && !name.startsWith(type.getName() + ".");
            }
        }
        if (shared || ordered || hooks) {
            journal.note("ties", unit, Json.object("shared", shared, "ordered", ordered, "hooks", hooks));
        }
    }

    /** The names of its test methods, or none unless selecting by these names is sure to find every test. */
    private List<String> list(Class<?> type) throws Exception {
        List<String> names = new ArrayList<>();
        boolean userChoseMethods = surefire.settings.getProperty("requestedTest", "").contains("#");
        if (userChoseMethods || surefire.uses("JUnitPlatformProvider")) {
            return names;
        }
        if (surefire.uses("TestNGProvider")) {
            if (marks(type, "Test").isEmpty() && !marked(type, "Factory") && type.getDeclaredClasses().length == 0) {
                for (Method method : type.getMethods()) {
                    for (Annotation test : marks(method, "Test")) {
                        if ((Boolean) Mirror.call(test, "enabled")) {
                            names.add(method.getName());
                        }
                    }
                }
            }
            return names;
        }
        for (Class<?> requests : Mirror.existing(surefire.tests, "org.junit.runner.Request")) {
            Object runner = Mirror.call(Mirror.call(requests, "aClass", type), "getRunner");
            boolean filters = surefire.tests.loadClass("org.junit.runner.manipulation.Filterable").isInstance(runner);
            if (!filters || !leaves(Mirror.call(runner, "getDescription"), type, names)) {
                names.clear();
            }
        }
        return names;
    }

    private static boolean leaves(Object description, Class<?> type, List<String> names) throws Exception {
        List<?> children = (List<?>) Mirror.call(description, "getChildren");
        for (Object child : children) {
            if (!leaves(child, type, names)) {
                return false;
            }
        }
        if (!children.isEmpty()) {
            return true;
        }
        String name = String.valueOf(Mirror.ask(description, "getMethodName")).split("[\\[(]", 2)[0];
        names.add(name);
        return type.getName().equals(Mirror.ask(description, "getClassName"))
                && Arrays.stream(type.getMethods()).anyMatch(method -> method.getName().equals(name));
    }
}
