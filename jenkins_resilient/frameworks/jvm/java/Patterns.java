package jenkinsresilient;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** Gradle's test filter: the patterns of the build, and those of --tests. */
final class Patterns {
    private final Job job;

    Patterns(Job job) {
        this.job = job;
    }

    boolean admit(Test test) {
        return includes(job.list("includePatterns"), test)
                && includes(job.list("askedPatterns"), test)
                && job.list("excludePatterns").stream().noneMatch(pattern -> matches(pattern, test.owner, test));
    }

    /** A class takes along the classes that are nested in it, and those that it runs as a suite. */
    private static boolean includes(List<String> patterns, Test test) {
        if (patterns.isEmpty()) {
            return true;
        }
        List<String> classes = new ArrayList<>();
        test.unit.classNames.stream().findFirst().ifPresent(classes::add);
        for (int end = test.owner.length(); end > 0; end = test.owner.lastIndexOf('$', end - 1)) {
            classes.add(test.owner.substring(0, end));
        }
        return patterns.stream().anyMatch(pattern -> classes.stream().anyMatch(name -> matches(pattern, name, test)));
    }

    /** A pattern that starts with a capital is compared without the package. */
    private static boolean matches(String pattern, String className, Test test) {
        boolean simple = !pattern.isEmpty() && Character.isUpperCase(pattern.charAt(0));
        String name = simple ? className.substring(className.lastIndexOf('.') + 1) : className;
        String expression = "(?s)" + Pattern.quote(pattern).replace("*", "\\E.*\\Q");
        return name.matches(expression)
                || (name + "." + test.function).matches(expression)
                || (name + "." + test.name).matches(expression);
    }
}
