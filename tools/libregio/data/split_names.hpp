// Telling the folders of a data set's splits from those of its classes.
#pragma once

#include <string>
#include <vector>

namespace regio::data {

/// The folders that are splits, such as "Train" and "seg_test"; none if all are classes. One such name proves little,
/// since a train may stand beside a bus, and "valid" beside "invalid".
std::vector<std::string> splits_among(const std::vector<std::string>& folders);

}  // namespace regio::data
