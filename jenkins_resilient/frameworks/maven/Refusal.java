package jenkinsresilient;

/** Something that jr cannot honour. It is shown as wrong usage, and not as a failed build. */
final class Refusal extends RuntimeException {
    final String remedy;

    Refusal(String message, String remedy) {
        super(message);
        this.remedy = remedy;
    }
}
