// The AAR for Android: gradle assembleRelease -Pregio.headers=DIR. It is untested; see docs/java.md.
plugins {
    id("com.android.library") version "8.7.3"
}

// Where the headers of fmt, FP16, protozero and xsimd are installed.
val headers = providers.gradleProperty("regio.headers").get()
// -Pregio.text=ON adds Examples and Tokenizer. Their libraries must be installed there too, for each ABI.
val text = providers.gradleProperty("regio.text").getOrElse("OFF")
// -Pregio.sound=OFF leaves out sound files, and two of those libraries.
val sound = providers.gradleProperty("regio.sound").getOrElse("ON")

android {
    namespace = "regio.android"
    compileSdk = 35
    ndkVersion = "27.2.12479018"

    defaultConfig {
        minSdk = 28
        consumerProguardFiles("consumer-rules.pro")
        ndk { abiFilters += listOf("arm64-v8a", "x86_64") }
        externalNativeBuild {
            cmake {
                targets += "regio_jni"
                arguments += listOf(
                    "-DCMAKE_BUILD_TYPE=Release",
                    "-DCMAKE_PREFIX_PATH=$headers",
                    "-DCMAKE_FIND_ROOT_PATH=$headers",
                    "-DREGIO_BUILD_JAVA=ON",
                    "-DREGIO_BUILD_TESTS=OFF",
                    "-DREGIO_BUILD_TOOLS=OFF",
                    "-DREGIO_INSTALL=OFF",
                    "-DREGIO_JAVA_TEXT=$text",
                    "-DREGIO_SOUND=$sound",
                )
            }
        }
    }
    externalNativeBuild {
        cmake {
            path = file("../../../CMakeLists.txt")
            version = "3.22.1"
        }
    }
}
