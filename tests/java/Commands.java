package app;

import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Runs other programs, and picks values from the command's JSON. */
final class Commands {
  private Commands() {}

  /** The standard output of a program that must succeed. */
  static String run(Path folder, List<String> words) throws IOException, InterruptedException {
    final Path errors = folder.resolve("errors.txt");
    final Process program = new ProcessBuilder(words).directory(folder.toFile()).redirectError(errors.toFile()).start();
    final String printed = new String(program.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    final int status = program.waitFor();
    assertEquals(Files.readString(errors), 0, status);
    return printed;
  }

  /** The words of {@code line} have spaces between; those of {@code more} stay whole. */
  static String regio(Path folder, String line, String... more) throws IOException, InterruptedException {
    final List<String> words = new ArrayList<>(List.of(System.getProperty("regio.command")));
    words.addAll(List.of(line.split(" ")));
    words.addAll(List.of(more));
    return run(folder, words);
  }

  /** The first group of each match. */
  static List<String> found(String pattern, String text) {
    return Pattern.compile(pattern).matcher(text).results().map(match -> match.group(1)).collect(Collectors.toList());
  }

  /** Every text under that key. Of JSON's escapes, only those by number are read. */
  static List<String> texts(String key, String json) {
    final String plain = Pattern.compile("\\\\u(\\p{XDigit}{4})")
                             .matcher(json)
                             .replaceAll(match -> String.valueOf((char) Integer.parseInt(match.group(1), 16)));
    return found("\"" + key + "\": ?\"([^\"]*)", plain);
  }

  /** Every number under that key, also in lists. Null is NaN. */
  static double[] numbers(String key, String json) {
    return found("\"" + key + "\": ?(\\[[^\\]]*|[^,}]+)", json)
        .stream()
        .flatMap(value -> found("([^\\[, ]+)", value).stream())
        .mapToDouble(number -> number.equals("null") ? Double.NaN : Double.parseDouble(number))
        .toArray();
  }
}
