# The JNI binding on the desktop JVM: its lints, and its tests beside the command.
# The whole check adds the build without data and text, and Kotlin.
install_packages "${library_packages[@]}" "${tool_packages[@]}" catch2 default-jdk-headless junit4 checkstyle \
  clang-format clang-tidy python3-venv
install_python_packages
cmake --preset default -DREGIO_BUILD_JAVA=ON -DREGIO_BUILD_TESTS=ON
cmake --build build --target regio_jni regio_jar regio_cli java_test_models

classes=$PWD/build/tests/java/classes
rm -rf "$classes"
java_sources=(tools/bindings/java/src/main/java/regio/*.java tests/java/*.java tools/examples/*.java
  tools/dev/interfaces/*.java)
javac --release 11 -encoding UTF-8 -Xlint:all,-path -Xdoclint:all,-missing -Werror -cp /usr/share/java/junit4.jar \
  -d "$classes" "${java_sources[@]}"
rm -r "$classes/regio"  # the tests are of the jar
clang-format --dry-run --Werror "${java_sources[@]}"
checkstyle -c tools/bindings/java/checkstyle.xml "${java_sources[@]}"
clang-tidy -p build --quiet build/tools/bindings/java/CMakeFiles/regio_jni.dir/Unity/*.cxx

# Runs Java with the JNI library of the folder $1. The JVM only warns of most misuses of JNI, so its output is searched.
checked_java() {
  java -Xcheck:jni -Djava.library.path="$PWD/$1" "${@:2}" 2>&1 | tee build/java.log
  if grep -qE 'WARNING|FATAL' build/java.log; then return 1; fi
}

model=$PWD/tools/cli/demo/fashion.onnx
build/bin/java_test_models "$classes/tiny"
junit=(-cp "$classes:$PWD/build/lib/regio.jar:/usr/share/java/junit4.jar" -Dregio.model="$model"
  -Dregio.tiny="$classes/tiny" -Dregio.command="$PWD/build/bin/regio" org.junit.runner.JUnitCore)
checked_java build/lib "${junit[@]}" app.TrainingTest app.MisuseTest app.ExamplesTest app.LanguageTest
"$venv/bin/python" -B -m pytest -q -p no:cacheprovider tests/interfaces -k "Java and not JavaScript"

if [[ -z $quick ]]; then
  cmake --build build --target regio_jni_core
  core_only=build/tools/bindings/java/core
  checked_java $core_only "${junit[@]}" app.TrainingTest app.MisuseTest app.CoreOnlyTest

  install_packages kotlin
  kotlinc -jvm-target 1.8 -cp build/lib/regio.jar -include-runtime -d "$classes/stripes.jar" tools/examples/Stripes.kt
  checked_java $core_only -cp "$classes/stripes.jar:build/lib/regio.jar" StripesKt "$model"
  grep -qx 'lying: 32 of 32' build/java.log
  grep -qx 'upright: 32 of 32' build/java.log
fi
