Gateway: {path: Gateway_image}
Internal: {path: Internal_image}
OP_Server: {path: OP_Server_image}
Velociraptor_Server: {path: Velociraptor_Server_image}
linux_user_host1: {path: linux_user_host_image1}
linux_user_host2: {path: linux_user_host_image2}
windows_user_host1: {path: windows_user_host_image1}
windows_user_host2: {path: windows_user_host_image2}
