package jenkinsresilient;

/** A test that another JVM has found, read from the key that {@link Test#key} gave it. */
final class Wanted {
    final String key;
    final String label;
    final String method;
    /** Empty unless it is known that no other test of its unit has its label, so that it can be recognised alone. */
    final String address;
    final boolean generated;

    boolean answered;

    Wanted(String key, String address) {
        String[] parts = key.split(" ");
        this.key = key;
        this.address = address;
        label = parts[0];
        method = parts[2];
        generated = parts.length > 3;
    }
}
