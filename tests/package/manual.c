/* Runs the samples of docs/embedding.md that are no whole programs. installed.sh cuts them out. */
#include <regio/data.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  static const unsigned char rgba[4 * 30 * 40];
  const int64_t height = 30, width = 40;
  regio_error error;
  regio_model* model = NULL;
  regio_predictor* predictor = NULL;
  regio_image_recipe* recipe = NULL;
  regio_image* image = NULL;
  regio_status status = regio_model_load("fashion.onnx", NULL, &model, &error);
  if (status == REGIO_OK) status = regio_predictor_create(model, NULL, &predictor, &error);
  if (status != REGIO_OK) return fputs(error.message, stderr), 1;

  static float pixels[28 * 28], scores[10];
  regio_runner* runner = NULL;
#include "sample2.c"
  if (status != REGIO_OK) return fputs(error.message, stderr), 1;
  if (scores[0] == scores[1]) return 5;

#include "sample3.c"
  if (status != REGIO_OK) return fputs(error.message, stderr), 1;
  if (files->size != 2 || !files->augments || strcmp(files->class_names[1], "dog") != 0) return 2;
  if (held->size != 1 || strcmp(held->class_names[0], "cat") != 0) return 3;

#include "sample4.c"
  const regio_prediction* found = regio_predictor_result(predictor, 0);
  if (found == NULL) return fputs(error.message, stderr), 1;
  return found->class_count == 3 ? 0 : 4;
}
