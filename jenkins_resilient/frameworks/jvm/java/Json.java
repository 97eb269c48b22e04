package jenkinsresilient;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;

/** Writes JSON. The tests' class path must gain no library from us. */
final class Json {
    private Json() {}

    /** Keys and values in turn. A null value is left out. */
    static Map<String, Object> object(Object... pairs) {
        Map<String, Object> result = new LinkedHashMap<>();
        for (int i = 0; i < pairs.length; i += 2) {
            result.put((String) pairs[i], pairs[i + 1]);
        }
        return result;
    }

    static byte[] line(Object value) {
        StringBuilder text = new StringBuilder();
        write(text, value);
        return text.append('\n').toString().getBytes(java.nio.charset.StandardCharsets.UTF_8);
    }

    private static void write(StringBuilder text, Object value) {
        String comma = "";
        if (value instanceof Map) {
            text.append('{');
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                if (entry.getValue() != null) {
                    write(text.append(comma), entry.getKey());
                    write(text.append(':'), entry.getValue());
                    comma = ",";
                }
            }
            text.append('}');
        } else if (value instanceof Collection) {
            text.append('[');
            for (Object item : (Collection<?>) value) {
                write(text.append(comma), item);
                comma = ",";
            }
            text.append(']');
        } else if (value instanceof Number || value instanceof Boolean) {
            text.append(value);
        } else {
            text.append('"');
            for (char letter : value.toString().toCharArray()) {
                if (letter < ' ' || letter == '"' || letter == '\\') {
                    text.append("\\u").append(Integer.toHexString(0x10000 | letter).substring(1));
                } else {
                    text.append(letter);
                }
            }
            text.append('"');
        }
    }
}
