// The table of the options for opening examples. regio::text sets them by name, and with_options_as renames them.
#pragma once

// Each row: the struct by which messages call it, where that lies in ExampleOptions `o`, the member, whose name C,
// Python and Java use too, the command's flag, and the function of text/example_options.cpp that reads its value.
// clang-format off
#define REGIO_EXAMPLE_OPTIONS(ROW)                                                   \
  ROW(data::Options, o, label, "--label", read_text)                                 \
  ROW(data::Options, o, ignored, "--ignore", read_another)                           \
  ROW(data::Options, o, encoding, "--encoding", read_text)                           \
  ROW(data::Options, o, sample_rate, "--sample-rate", read_positive)                 \
  ROW(data::Options, o, language, "--language", read_text)                           \
  ROW(data::Options, o, lengths, "--lengths", read_text)                             \
  ROW(data::Options, o, split, "--split", read_text)                                 \
  ROW(data::Options, o, skip_unreadable, "--skip-bad-files", read_switch)            \
  ROW(data::Options, o, labels_optional, "--loss-term", read_switch)                 \
  ROW(data::Options, o, scratch_directory, "--scratch", read_text)                   \
  ROW(data::Options, o, max_array_bytes, "--limit array-bytes=SIZE", read_limit)     \
  ROW(data::Options, o, max_pixels, "--limit pixels=N", read_limit)                  \
  ROW(data::Options, o, max_row_bytes, "--limit row-bytes=SIZE", read_limit)         \
  ROW(ImageOptions, o.images, size, "--image-size", read_sides)                      \
  ROW(ImageOptions, o.images, resize, "--resize", read_positive)                     \
  ROW(ImageOptions, o.images, stretch, "--stretch", read_switch)                     \
  ROW(ImageOptions, o.images, mean, "--mean", read_numbers)                          \
  ROW(ImageOptions, o.images, deviation, "--std", read_divisors)                     \
  ROW(ImageOptions, o.images, flip, "--flip", read_switch)                           \
  ROW(ImageOptions, o.images, crop, "--crop", read_switch)                           \
  ROW(ImageOptions, o.images, augment, "--no-augment", read_switch)                  \
  ROW(TextOptions, o, max_length, "--max-length", read_count)                        \
  ROW(ExampleOptions, o, tokenizer, "--tokenizer", read_text)                        \
  ROW(ExampleOptions, o, threads, "--threads", read_count)                           \
  ROW(ExampleOptions, o, memory_budget_bytes, "--memory-budget", read_budget)
// clang-format on
