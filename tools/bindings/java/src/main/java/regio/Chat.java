package regio;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** The messages of a conversation. Special tokens in them stay text. */
public final class Chat {
  private final List<String> rolesAndContents = new ArrayList<>();

  public Chat add(String role, String content) {
    Collections.addAll(rolesAndContents, role, content);
    return this;
  }

  public Chat system(String content) { return add("system", content); }

  public Chat user(String content) { return add("user", content); }

  public Chat assistant(String content) { return add("assistant", content); }

  String[] rolesAndContents() { return rolesAndContents.toArray(new String[0]); }
}
