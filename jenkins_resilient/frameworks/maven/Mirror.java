package jenkinsresilient;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** Reflection, which lets one compiled jar serve whichever Surefire, JUnit and TestNG a project has. */
final class Mirror {
    private static final Map<List<Object>, Optional<Method>> METHODS = new ConcurrentHashMap<>();

    private Mirror() {}

    /** Those of the classes that exist. */
    static List<Class<?>> existing(ClassLoader loader, String... names) {
        List<Class<?>> found = new ArrayList<>();
        for (String name : names) {
            try {
                found.add(Class.forName(name, false, loader));
            } catch (ClassNotFoundException absent) {
                continue;
            }
        }
        return found;
    }

    private static boolean accepts(Class<?>[] types, Object[] arguments) {
        boolean fits = types.length == arguments.length;
        for (int i = 0; fits && i < types.length; i++) {
            fits = types[i].isPrimitive() || arguments[i] == null || types[i].isInstance(arguments[i]);
        }
        return fits;
    }

    private static Method method(Class<?> type, String name, Object[] arguments) {
        List<Object> key = new ArrayList<>(Arrays.asList(type, name));
        for (Object argument : arguments) {
            key.add(argument == null ? null : argument.getClass());
        }
        return METHODS.computeIfAbsent(key, unused -> Optional.ofNullable(search(type, name, arguments))).orElse(null);
    }

    private static Method search(Class<?> type, String name, Object[] arguments) {
        if (type == null) {
            return null;
        }
        // Interfaces come first, since a named module may hide the class that implements them.
        for (Class<?> face : type.getInterfaces()) {
            Method method = search(face, name, arguments);
            if (method != null) {
                return method;
            }
        }
        for (Method method : type.getDeclaredMethods()) {
            if (method.getName().equals(name) && accepts(method.getParameterTypes(), arguments)) {
                return method;
            }
        }
        return search(type.getSuperclass(), name, arguments);
    }

    /** Calls a method of an object, or a static one of a class. */
    static Object call(Object target, String name, Object... arguments) throws Exception {
        Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
        Method method = method(type, name, arguments);
        if (method == null) {
            throw new NoSuchMethodException(type.getName() + "." + name);
        }
        return forward(target, method, arguments);
    }

    /** Calls a method that only some versions have. The others give null. */
    static Object ask(Object target, String name, Object... arguments) throws Exception {
        Method method = target == null ? null : method(target.getClass(), name, arguments);
        return method == null ? null : forward(target, method, arguments);
    }

    static Object forward(Object target, Method method, Object[] arguments) throws Exception {
        method.setAccessible(true);
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException wrapper) {
            throw wrapper.getCause() instanceof Exception ? (Exception) wrapper.getCause() : wrapper;
        }
    }

    static Object make(Class<?> type, Object... arguments) throws Exception {
        for (Constructor<?> constructor : type.getConstructors()) {
            if (accepts(constructor.getParameterTypes(), arguments)) {
                return constructor.newInstance(arguments);
            }
        }
        throw new NoSuchMethodException("the constructor of " + type.getName());
    }

    /** Null if this version has no such field. */
    static Field field(Object target, String name) {
        Class<?> start = target instanceof Class ? (Class<?>) target : target.getClass();
        for (Class<?> type = start; type != null; type = type.getSuperclass()) {
            try {
                Field field = type.getDeclaredField(name);
                field.setAccessible(true);
                return field;
            } catch (NoSuchFieldException absent) {
                continue;
            }
        }
        return null;
    }

    private static Field required(Object target, String name) throws NoSuchFieldException {
        Field field = field(target, name);
        if (field == null) {
            Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
            throw new NoSuchFieldException("jr needs the field " + name + " of " + type.getSimpleName());
        }
        return field;
    }

    static Object get(Object target, String name) throws ReflectiveOperationException {
        return required(target, name).get(target);
    }

    static void set(Object target, String name, Object value) throws ReflectiveOperationException {
        required(target, name).set(target, value);
    }

    static Object proxy(List<Class<?>> faces, InvocationHandler handler) {
        return Proxy.newProxyInstance(
                faces.get(0).getClassLoader(),
                faces.toArray(new Class<?>[0]),
                (self, method, arguments) -> {
                    if (method.getDeclaringClass() != Object.class) {
                        return handler.invoke(self, method, arguments);
                    }
                    return arguments == null ? method.invoke(handler) : (Object) (self == arguments[0]);
                });
    }
}
