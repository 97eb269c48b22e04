package jenkinsresilient;

import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/** Reflection, for the classes of Surefire, whose version is the project's choice. */
final class Mirror {
    private Mirror() {}

    /** The first method of this name and number of parameters, in the class or above it. */
    static Method method(Class<?> start, String name, int parameters) throws NoSuchMethodException {
        for (Class<?> type = start; type != null; type = type.getSuperclass()) {
            for (Method method : type.getDeclaredMethods()) {
                if (method.getName().equals(name) && method.getParameterCount() == parameters) {
                    method.setAccessible(true);
                    return method;
                }
            }
        }
        throw new NoSuchMethodException(start.getName() + "." + name);
    }

    /** Calls a method of an object, or a static one of a class, and throws what it throws. */
    static Object call(Object target, String name, Object... arguments) throws Exception {
        Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
        try {
            return method(type, name, arguments.length).invoke(target, arguments);
        } catch (InvocationTargetException wrapper) {
            throw wrapper.getCause() instanceof Exception ? (Exception) wrapper.getCause() : wrapper;
        }
    }

    static Field field(Object target, String name) throws NoSuchFieldException {
        for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field;
                }
            }
        }
        throw new NoSuchFieldException(target.getClass().getName() + "." + name);
    }

    static Object get(Object target, String name) throws ReflectiveOperationException {
        return field(target, name).get(target);
    }

    /** For a field that only later versions have. */
    static Object get(Object target, String name, Object otherwise) throws ReflectiveOperationException {
        try {
            return get(target, name);
        } catch (NoSuchFieldException older) {
            return otherwise;
        }
    }

    static void set(Object target, String name, Object value) throws ReflectiveOperationException {
        field(target, name).set(target, value);
    }
}
