# The JNI binding on the desktop JVM: its lints, and its tests beside the command. The whole check adds Kotlin.
install_packages "${library_packages[@]}" "${tool_packages[@]}" catch2 default-jdk-headless junit4 checkstyle \
  clang-format clang-tidy
cmake --preset default -DREGIO_BUILD_JAVA=ON
cmake --build build --target regio_jni regio_jar regio_cli

classes=build/tests/java
rm -rf $classes
java_sources=(tools/bindings/java/src/main/java/regio/*.java tests/java/*.java)
javac --release 11 -encoding UTF-8 -Xlint:all,-path -Xdoclint:all,-missing -Werror -cp /usr/share/java/junit4.jar \
  -d $classes "${java_sources[@]}"
rm -r $classes/regio  # the tests are of the jar
clang-format --dry-run --Werror "${java_sources[@]}"
checkstyle -c tools/bindings/java/checkstyle.xml "${java_sources[@]}"
clang-tidy -p build --quiet build/tools/bindings/java/CMakeFiles/regio_jni.dir/Unity/*.cxx

# The JVM only warns of most misuses of JNI, so its output is searched.
checked_java() {
  java -Xcheck:jni -Djava.library.path=build/lib "$@" 2>&1 | tee build/java.log
  if grep -qE 'WARNING|FATAL' build/java.log; then return 1; fi
}

model=tools/cli/demo/fashion.onnx
checked_java -cp $classes:build/lib/regio.jar:/usr/share/java/junit4.jar -Dregio.model=$model \
  -Dregio.command=build/bin/regio org.junit.runner.JUnitCore app.TrainingTest app.MisuseTest

if [[ -z $quick ]]; then
  install_packages kotlin
  kotlinc -jvm-target 1.8 -cp build/lib/regio.jar -include-runtime -d $classes/stripes.jar tools/examples/Stripes.kt
  checked_java -cp $classes/stripes.jar:build/lib/regio.jar StripesKt $model
  grep -qx 'lying: 32 of 32' build/java.log
  grep -qx 'upright: 32 of 32' build/java.log
fi
