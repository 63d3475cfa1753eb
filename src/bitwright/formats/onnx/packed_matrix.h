// A matrix as MatMulNBits and GatherBlockQuantized read it: rows of unsigned codes, padded to whole blocks.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

struct PackedMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t bits = 0;
  int64_t block_size = 0;
  Tensor codes;        ///< Bytes, as [rows, blocks, bytes of a block].
  Tensor scales;       ///< [rows, blocks].
  Tensor zero_points;  ///< Packed like the codes, row by row. Absent where all are the middle code.

  int64_t blocks() const { return (columns + block_size - 1) / block_size; }
};

/// A constant matrix, and its encoding if it has one, with the axes exchanged.
Value transposed(Value matrix);

/// Whether an encoded matrix has codes and blocks that the kernels take, with its rows along `row_axis`.
bool is_packable(const Value& matrix, int row_axis);
/// Of a matrix whose rows lie along axis 0.
PackedMatrix pack(const Value& matrix);
/// [rows, columns], in the same memory where no row is padded. Nothing if the sizes do not agree.
std::optional<Value> unpack(const PackedMatrix& packed);

}  // namespace bitwright::onnx_format
