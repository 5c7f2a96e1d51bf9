# The native code finds these classes, and their members, by name.
-keep class regio.** { *; }
