// Teaches a classifier to tell upright stripes from lying ones. Usage: StripesKt MODEL.onnx
import java.nio.ByteBuffer
import regio.Batch
import regio.Dataset
import regio.ImageRecipe
import regio.Listener
import regio.Model
import regio.StepReport
import regio.Tensor
import regio.TrainOptions
import regio.Trainer

class Stripes(private val recipe: ImageRecipe) : Dataset {
    private val input = Tensor.zeros(recipe.input().type, *recipe.input().shape())

    override fun size() = 64L
    override fun classNames() = listOf("lying", "upright")
    override fun metadata(): Map<String, String> = recipe.metadata()

    override fun read(row: Long, seed: Long): Batch {
        val label = row % 2
        val rgba = ByteBuffer.allocateDirect(4 * 56 * 56)
        for (at in 0 until 56 * 56) {
            val across = if (label == 0L) at / 56 else at % 56
            rgba.putInt(4 * at, if ((across + row / 2) % 8 < 3) -1 else 255)
        }
        recipe.image(rgba, 56, 56).use { it.fill(input, seed) }
        return Batch(input, Tensor.of(longArrayOf(label), 1))
    }
}

object Progress : Listener {
    override fun onStep(report: StepReport) = println("step ${report.step}: loss ${report.loss}")
}

fun main(words: Array<String>) {
    Model.load(words[0]).use { model ->
        ImageRecipe(model).use { recipe ->
            val data = Stripes(recipe)
            val options = TrainOptions().set("head_change", "replace").set("epochs", 6)
            Trainer(model, options, data, Progress).use { trainer ->
                trainer.fit(data, null)
                for (one in trainer.evaluate(data).classes) println("${one.name}: ${one.correct} of ${one.labelled}")
            }
        }
    }
}
