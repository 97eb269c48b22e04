package jenkinsresilient;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A class with its nested classes, or else a whole TestNG suite, and what has become of it in this JVM. */
final class Unit {
    final String name;
    /** The outermost comes first. */
    final List<String> classNames;
    /** The methods that the user has named, if any. */
    final Set<String> methods = new HashSet<>();
    /** The tests that a retry still has to answer for. */
    final List<Wanted> wanted = new ArrayList<>();

    final List<Class<?>> classes = new ArrayList<>();
    final List<Test> ended = new ArrayList<>();
    /** How many tests have had each label. */
    final Map<String, Integer> bearers = new HashMap<>();
    boolean opened;
    boolean faulted;
    boolean closed;

    Unit(String name, List<String> classNames) {
        this.name = name;
        this.classNames = classNames;
    }

    void load() throws ClassNotFoundException {
        for (String each : classNames) {
            classes.addAll(runnable(each, classNames));
        }
    }

    /** The class, unless it cannot run by itself or one of the `listed` classes around it runs it. */
    static List<Class<?>> runnable(String name, List<String> listed) throws ClassNotFoundException {
        Class<?> type = Class.forName(name, false, ClassLoader.getSystemClassLoader());
        Class<?> outer = type.getEnclosingClass();
        boolean runByOuter = outer != null
                && listed.contains(outer.getName())
                && (!Modifier.isStatic(type.getModifiers()) || runsNestedClasses(outer));
        if (runByOuter || type.isAnonymousClass() || type.isLocalClass()) {
            return Arrays.asList();
        }
        // A signature that names a missing class fails here, where the unit can be blamed.
        type.getDeclaredMethods();
        return Arrays.asList(type);
    }

    static boolean runsNestedClasses(Class<?> type) {
        return Arrays.toString(type.getAnnotations()).contains("org.junit.experimental.runners.Enclosed");
    }

    /** Whether the class or one of its methods, even an inherited one, has an annotation whose name matches. */
    static boolean isMarked(Class<?> type, String pattern) {
        return isMarked(type.getAnnotations(), pattern)
                || methodsOf(type).stream().anyMatch(method -> isMarked(method.getAnnotations(), pattern));
    }

    static boolean isMarked(Annotation[] annotations, String pattern) {
        return Arrays.stream(annotations).anyMatch(each -> each.annotationType().getName().matches(pattern));
    }

    static List<Method> methodsOf(Class<?> type) {
        List<Method> all = new ArrayList<>(Arrays.asList(type.getMethods()));
        for (Class<?> each = type; each != null; each = each.getSuperclass()) {
            all.addAll(Arrays.asList(each.getDeclaredMethods()));
        }
        return all;
    }

    /** A name within one of its classes, as it follows the unit's own in an id. */
    String qualified(String owner, String name) {
        String outermost = classNames.isEmpty() ? "" : classNames.get(0);
        if (owner.isEmpty() || owner.equals(outermost)) {
            return name;
        }
        String inner = owner.startsWith(outermost + "$") ? owner.substring(outermost.length() + 1) : owner;
        return inner.replace("$", "::") + "::" + name;
    }
}
