// The field numbers of onnx.proto, one namespace for each message.
#pragma once

namespace regio::onnx {

namespace model {
enum { kIrVersion = 1, kGraph = 7, kOpset = 8, kMetadata = 14, kFunction = 25 };
}
namespace opset {
enum { kDomain = 1, kVersion = 2 };
}
namespace entry {
enum { kKey = 1, kValue = 2 };
}
namespace graph {
enum { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13, kSparseInitializer = 15 };
}
namespace function {
enum {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kAttribute = 6,
  kNode = 7,
  kOpset = 9,
  kDomain = 10,
  kDefault = 11,
  kOverload = 13
};
}
namespace node {
enum { kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7, kOverload = 8, kMetadata = 9 };
}
namespace attribute {
/// From kFloat to kGraphs, the attribute's type is its field's number less one.
enum {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kType = 20,
  kReference = 21,
  kSparseTensor = 22,
};
}  // namespace attribute
namespace tensor {
enum {
  kDims = 1,
  kType = 2,
  kSegment = 3,
  kFloats = 4,
  kInt32s = 5,
  kStrings = 6,
  kInt64s = 7,
  kName = 8,
  kRaw = 9,
  kDoubles = 10,
  kUInt64s = 11,
  kDoc = 12,
  kExternal = 13,
  kLocation = 14,
};
}  // namespace tensor
namespace sparse {
enum { kValues = 1, kIndices = 2, kDims = 3 };
}
namespace value_info {
enum { kName = 1, kType = 2 };
}
namespace type {
enum { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
}
namespace tensor_type {
enum { kElement = 1, kShape = 2 };
}
namespace shape {
enum { kDimension = 1 };
}
namespace dimension {
enum { kExtent = 1, kLabel = 2 };
}

}  // namespace regio::onnx
