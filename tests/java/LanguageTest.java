package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.After;
import org.junit.Test;
import regio.Answer;
import regio.Chat;
import regio.Example;
import regio.Examples;
import regio.GenerateOptions;
import regio.Generator;
import regio.Listener;
import regio.LoadOptions;
import regio.Model;
import regio.RegioException;
import regio.RunOptions;
import regio.Tokenizer;
import regio.TrainOptions;
import regio.Trainer;

/** A language model whose tokens are bytes. */
public class LanguageTest extends WithModel {
  private static final List<String> ROOMS = List.of("hall", "barn", "shed", "loft", "yard", "park", "lawn", "pool");
  private static final String REPLY = "on 💡";

  private final Model decoder = Model.load(TINY);
  private final Tokenizer tokenizer = Tokenizer.of(decoder);
  private final List<Example> chats =
      ROOMS.stream().map(room -> Example.chat(new Chat().user(room).assistant(REPLY))).collect(Collectors.toList());

  @After
  public void closeTheDecoder() {
    decoder.close();
    tokenizer.close();
  }

  private static double[] tokensOf(Answer answer) { return Arrays.stream(answer.tokens()).asDoubleStream().toArray(); }

  @Test
  public void theExampleTunesAndAnswersAsTheCommandDoes() throws Exception {
    final String row =
        "{\"messages\": [{\"role\": \"user\", \"content\": \"%s\"}, {\"role\": \"assistant\", \"content\": \"%s\"}]}\n";
    write("chats.jsonl", ROOMS.stream().map(room -> String.format(row, room, REPLY)).collect(Collectors.joining()));
    regio(
        "finetune --data chats.jsonl --lora 8 --batch 4 --steps 6 --memory-budget 192MiB --save-adapter native --log log.jsonl",
        TINY);
    final String answer = regio("generate --adapter native --prompt hall --max-tokens 40 --json", TINY);
    final String printed = Commands.run(folder.getRoot().toPath(),
        List.of(System.getProperty("java.home") + "/bin/java", "-Xmx16m", "-Dfile.encoding=UTF-8", "-cp",
            System.getProperty("java.class.path"), "-Djava.library.path=" + System.getProperty("java.library.path"),
            "TuneChats", TINY, "chats.jsonl", "java", "192", "6", "hall"));
    assertLoggedLosses(
        Commands.found("step \\d: loss (.*)", printed).stream().mapToDouble(Double::parseDouble).toArray());
    assertSameFile("native", "java");
    final String text =
        tokenizer.decode(Arrays.stream(Commands.numbers("tokens", answer)).mapToLong(token -> (long) token).toArray());
    assertFalse(text.isEmpty());
    assertEquals(text.replace('\0', '\uFFFD') + "\n", printed.split("\n", 7)[6]);

    final Log log = new Log();
    final TrainOptions same = new TrainOptions().set("lora_rank", 8).set("batch_size", 4).set("steps", 6);
    same.set("memory_budget_bytes", 1L << 32);
    try (Examples data = Examples.of(chats, decoder); Trainer trainer = new Trainer(decoder, same, data, log)) {
      trainer.fit(data);
    }
    assertLoggedLosses(log.losses());
  }

  @Test
  public void aTunedModelStreamsWholeCharacters() {
    try (Examples data = Examples.of(chats, decoder);
         Trainer trainer = new Trainer(decoder, new TrainOptions().set("steps", 80).set("learning_rate", 0.05), data)) {
      trainer.fit(data);
      try (Model tuned = trainer.model(); Generator generator = new Generator(tuned, tokenizer)) {
        final long[] prompt = tokenizer.encodePrompt(new Chat().user("barn"));
        assertArrayEquals(tokenizer.encode("<turn>u:barn<over>;<turn>a:"), prompt);
        closeTheDecoder();
        final List<String> pieces = new ArrayList<>();
        final Answer answer =
            generator.answer(new Chat().user("barn"), new GenerateOptions(), (token, text) -> pieces.add(text));
        assertEquals(REPLY, answer.text);
        assertEquals(Answer.Ending.END_TOKEN, answer.ending);
        assertEquals(REPLY, String.join("", pieces));
        assertEquals(answer.tokens().length, pieces.size());
        assertEquals(REPLY, generator.answer("barn").text);
        assertEquals(REPLY, generator.generate(prompt, new GenerateOptions(), null).text);
        assertArrayEquals(
            new long[] {'o', 'n'}, generator.generate(prompt, new GenerateOptions().endTokens('n'), null).tokens());
        assertEquals(Answer.Ending.CONTEXT_FULL,
            generator.generate(prompt, new GenerateOptions().contextLength(prompt.length + 1), null).ending);
      }
    }
  }

  @Test
  public void aZeroByteDoesNotEndAnAnswer() {
    final List<Example> zeros =
        Collections.nCopies(8, Example.json("{\"prompt\": \"hi\", \"completion\": \"a\\u0000b\"}"));
    try (Examples data = Examples.of(zeros, decoder);
         Trainer trainer = new Trainer(decoder, new TrainOptions().set("steps", 80).set("learning_rate", 0.05), data)) {
      trainer.fit(data);
      try (Model tuned = trainer.model(); Generator generator = new Generator(tuned, tokenizer)) {
        final StringBuilder heard = new StringBuilder();
        final Answer answer = generator.answer("hi", new GenerateOptions(), (token, text) -> heard.append(text));
        assertEquals("a\0b", tokenizer.decode(answer.tokens()));
        assertEquals("a\uFFFDb", answer.text);
        assertEquals(answer.text, heard.toString());
      }
    }
  }

  @Test
  public void tokensAreDrawnAsTheCommandDrawsThem() throws Exception {
    final String printed = regio(
        "generate --json --prompt hi --system kind --max-tokens 20 --temperature 3 --top-k 40 --top-p 0.7 --repetition-penalty 1.5 --seed 7",
        TINY);
    final GenerateOptions drawn =
        new GenerateOptions().maxTokens(20).temperature(3).topK(40).topP(0.7).repetitionPenalty(1.5).seed(7);
    try (Generator generator = new Generator(decoder, tokenizer)) {
      assertArrayEquals(Commands.numbers("tokens", printed),
          tokensOf(generator.answer(new Chat().system("kind").user("hi"), drawn, null)), 0);
    }
  }

  @Test
  public void anAnswerStopsAtACancelOrAnException() {
    final List<Long> heard = new ArrayList<>();
    final RunOptions stopping = new RunOptions().listener(new Listener() {
      @Override
      public boolean cancelled() {
        return heard.size() == 3;
      }
    });
    final GenerateOptions five = new GenerateOptions().maxTokens(5);
    try (Generator generator = new Generator(decoder, tokenizer, stopping)) {
      final Answer whole = generator.answer("hi", five, null);
      assertEquals(Answer.Ending.MAX_TOKENS, whole.ending);
      final Error planted = new Error();
      assertSame(planted, assertThrows(Error.class, () -> generator.answer("hi", five, (token, text) -> {
        assertRefused(IllegalStateException.class, "is in a call", () -> generator.answer("hi"));
        throw planted;
      })));
      final Answer part = generator.answer("hi", five, (token, text) -> heard.add(token));
      assertEquals(Answer.Ending.CANCELLED, part.ending);
      assertArrayEquals(Arrays.copyOf(whole.tokens(), 3), part.tokens());
    }
  }

  @Test
  public void budgetsAndLimitsHold() {
    final RegioException.Kind limit = RegioException.Kind.LIMIT;
    assertEquals(limit,
        assertThrows(RegioException.class, () -> Model.load(TINY, new LoadOptions().limit("max_nodes", 3))).kind());
    assertRefused(
        IllegalArgumentException.class, "max_rank", () -> Model.load(TINY, new LoadOptions().limit("nodes", 3)));
    assertEquals(limit, assertRefused(RegioException.class, "budget", () -> {
      try (Generator generator = new Generator(decoder, tokenizer, new RunOptions().memoryBudget(1 << 20))) {
        generator.answer("hi");
      }
    }).kind());
  }

  @Test
  public void everyFormOfAnAdapterGivesTheSameLoss() {
    final TrainOptions lora = new TrainOptions().set("lora_rank", 2).set("steps", 4).set("learning_rate", 0.05);
    lora.set("precision", "float32");
    try (Examples data = Examples.of(chats, decoder); Trainer trainer = new Trainer(decoder, lora, data)) {
      trainer.fit(data);
      trainer.saveAdapter(pathOf("own"));
      assertRefused(RegioException.class, "which module", () -> trainer.savePeftAdapter(pathOf("peft")));
      final double loss = trainer.evaluate(data).loss;
      assertTrue(decoder.evaluate(data).loss > loss + 0.1);
      for (Model form : List.of(decoder.withAdapter(pathOf("own")), decoder.withForeignAdapter(pathOf("own")),
               decoder.withAdapter(pathOf("own")).requantised())) {
        try (form) {
          assertEquals(loss, form.evaluate(data).loss, 1e-4);
        }
      }
    }
  }
}
