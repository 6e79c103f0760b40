// Processes, global devices and assignments.
#include "core/api/handles.h"

using namespace tenon;

TenonError* tenon_client_join(TenonClient* client, int32_t process, int32_t process_count,
                              const TenonStore* store) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    TENON_REQUIRE_POINTER(store);
    TENON_ASSIGN_OR_RETURN(const TenonStore given, ReadStruct(store));
    TENON_REQUIRE_POINTER(store->put);
    TENON_REQUIRE_POINTER(store->get);
    return client->launcher->cluster().Join(process, process_count, given);
  });
}

int32_t tenon_global_device_count(const TenonClient* client) {
  return client != nullptr ? client->launcher->cluster().device_count() : 0;
}

int32_t tenon_global_device_process(const TenonClient* client, int32_t global_id) {
  if (global_id < 0 || global_id >= tenon_global_device_count(client)) return -1;
  return client->launcher->cluster().ProcessOf(global_id);
}

int32_t tenon_device_global_id(const TenonClient* client, int32_t device) {
  if (device < 0 || device >= tenon_device_count(client)) return -1;
  return client->launcher->cluster().GlobalId(device);
}

TenonError* tenon_assignment_create(int32_t replica_count, int32_t partition_count,
                                    const int32_t* global_ids, TenonAssignment** assignment) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(assignment);
    TENON_ASSIGN_OR_RETURN(Assignment made,
                           Assignment::Create(replica_count, partition_count, global_ids));
    *assignment = new TenonAssignment(std::move(made));
    return absl::OkStatus();
  });
}

TenonError* tenon_assignment_read(const char* text, size_t size, TenonAssignment** assignment) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(text);
    TENON_REQUIRE_POINTER(assignment);
    TENON_ASSIGN_OR_RETURN(Assignment read, Assignment::Parse({text, size}));
    *assignment = new TenonAssignment(std::move(read));
    return absl::OkStatus();
  });
}

void tenon_assignment_destroy(TenonAssignment* assignment) { delete assignment; }

int32_t tenon_assignment_replica_count(const TenonAssignment* assignment) {
  return assignment != nullptr ? assignment->value.replicas : 0;
}

int32_t tenon_assignment_partition_count(const TenonAssignment* assignment) {
  return assignment != nullptr ? assignment->value.partitions : 0;
}

const int32_t* tenon_assignment_devices(const TenonAssignment* assignment) {
  return assignment != nullptr ? assignment->value.devices.data() : nullptr;
}

const char* tenon_assignment_text(const TenonAssignment* assignment) {
  return assignment != nullptr ? assignment->text.c_str() : nullptr;
}
