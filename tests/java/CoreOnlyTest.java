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
  private static void assertLeftOut(ThrowingRunnable call) {
    final RegioException refusal = assertRefused(RegioException.class, "-DREGIO_JAVA_TEXT=ON", call);
    assertEquals(RegioException.Kind.UNSUPPORTED, refusal.kind());
  }

  @Test
  public void whatIsLeftOutNamesTheOptionAndTokensAreStillGenerated() {
    try (Model decoder = Model.load(TINY); Generator generator = new Generator(decoder, null);
         Predictor predictor = new Predictor(model)) {
      final Example photo = Example.photo(Stripes.pixelsOf(0));
      assertLeftOut(() -> Examples.open("photos", model));
      assertLeftOut(() -> Examples.of(List.of(photo), model));
      assertLeftOut(() -> predictor.predict(photo, 1));
      assertLeftOut(() -> Tokenizer.load(TINY));
      assertLeftOut(() -> Tokenizer.of(decoder));
      assertLeftOut(() -> generator.answer("hi"));
      assertEquals(3, generator.generate(new long[] {1, 2}, new GenerateOptions().maxTokens(3), null).tokens().length);
    }
  }
}
