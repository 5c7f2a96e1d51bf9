// Tunes a language model on a file of chats within a memory budget, keeps the adapter, and answers a prompt.
// Usage: TuneChats MODEL CHATS.jsonl ADAPTER.safetensors BUDGET_MIB STEPS PROMPT
import regio.DataOptions;
import regio.Examples;
import regio.GenerateOptions;
import regio.Generator;
import regio.Listener;
import regio.LoadOptions;
import regio.Model;
import regio.RunOptions;
import regio.StepReport;
import regio.Tokenizer;
import regio.TrainOptions;
import regio.Trainer;

public final class TuneChats {
  private static final Listener PROGRESS = new Listener() {
    @Override
    public void onStep(StepReport report) {
      System.out.println("step " + report.step + ": loss " + report.loss);
    }

    @Override
    public void onMessage(boolean isWarning, String sentence) {
      System.err.println(sentence);
    }
  };

  private TuneChats() {}

  public static void main(String[] words) {
    if (words.length != 6) {
      System.err.println("usage: TuneChats MODEL CHATS.jsonl ADAPTER.safetensors BUDGET_MIB STEPS PROMPT");
      System.exit(2);
    }
    final String adapter = words[2];
    final long budget = Long.parseLong(words[3]) << 20;
    final TrainOptions options = new TrainOptions().set("lora_rank", 8).set("batch_size", 4);
    options.set("steps", Long.parseLong(words[4])).set("memory_budget_bytes", budget);

    try (Model model = Model.load(words[0], new LoadOptions().memoryBudget(budget))) {
      model.checkDestination(adapter);
      try (Examples chats = Examples.open(words[1], model, new DataOptions().training(options).listener(PROGRESS));
           Trainer trainer = new Trainer(model, options, chats, PROGRESS)) {
        trainer.fit(chats);
        trainer.saveAdapter(adapter);
      }
      try (Model tuned = model.withAdapter(adapter); Tokenizer tokenizer = Tokenizer.of(model);
           Generator generator = new Generator(tuned, tokenizer, new RunOptions().memoryBudget(budget))) {
        generator.answer(words[5], new GenerateOptions().maxTokens(40), (token, text) -> System.out.print(text));
        System.out.println();
      }
    }
  }
}
