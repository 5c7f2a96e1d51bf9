package app;

import static org.junit.Assert.assertEquals;

import java.util.List;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import regio.Example;
import regio.Examples;
import regio.GenerateOptions;
import regio.Generator;
import regio.Model;
import regio.Predictor;
import regio.RegioException;
import regio.Tokenizer;

/** For the library without data and text. */
public class CoreOnlyTest extends WithModel {
  @Test
  public void whatIsLeftOutNamesTheOptionAndTokensAreStillGenerated() {
    try (Model decoder = Model.load(TINY); Generator generator = new Generator(decoder, null);
         Predictor predictor = new Predictor(model)) {
      final Example photo = Example.photo(Stripes.pixelsOf(0));
      final ThrowingRunnable[] calls = {()
                                            -> Examples.open("photos", model),
          ()
              -> Examples.of(List.of(photo), model),
          ()
              -> predictor.predict(photo, 1),
          () -> Tokenizer.load(TINY), () -> Tokenizer.of(decoder), () -> generator.answer("hi")};
      for (ThrowingRunnable call : calls) {
        assertEquals(
            RegioException.Kind.UNSUPPORTED, assertRefused(RegioException.class, "-DREGIO_JAVA_TEXT=ON", call).kind());
      }
      assertEquals(3, generator.generate(new long[] {1, 2}, new GenerateOptions().maxTokens(3), null).tokens().length);
    }
  }
}
