// The files of --names, which the readers use and the recorder keeps.
#pragma once

#include "decoders/devices/listing.hpp"
#include "model/device_map.hpp"

namespace kvmscope {

constexpr const char* kNamesHelp =
    "The guest's /proc/iomem or /proc/ioports, or QEMU's info mtree -f or info pci";

struct NameFile {
  DeviceMap map;
  DeviceListing listing;
};

// For "FILE" or "VM=FILE". Fails unless the file is a map.
NameFile read_name_file(const std::string& argument);

}  // namespace kvmscope
